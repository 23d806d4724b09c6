/* NVIDIA documents none of these layouts. They are as nvcc 12.9 and 13.0 write them. */
#include "tests/cuda/fatbin.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define LZ4_LIBRARY "liblz4.dll"
#define ZSTD_LIBRARY "zstd.dll"
#define ADDRESS_IN(library, name) GetProcAddress(LoadLibraryA(library), name)
typedef FARPROC symbol;
#else
#include <dlfcn.h>
#define LZ4_LIBRARY "liblz4.so.1"
#define ZSTD_LIBRARY "libzstd.so.1"
#define ADDRESS_IN(library, name) dlsym(dlopen(library, RTLD_NOW), name)
typedef void *symbol;
#endif

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} fatbin_header;

typedef struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size, options;
    uint16_t ptx_minor, ptx_major;
    uint32_t arch, name_at, name_size;
    uint64_t flags, reserved, unpacked_size;
} entry;

enum { KIND_PTX = 1, LZ4 = 0x2000, ZSTD = 0x8000, ONE_ARCH_ONLY = 0x100000 };

bool is_fatbin(const void *bytes) {
    return (uintptr_t)bytes % 8 == 0 && ((const fatbin_header *)bytes)->magic == 0xBA55ED50;
}

static void load_function(const char *library, const char *name, void *slot) {
    symbol address = ADDRESS_IN(library, name);
    memcpy(slot, (const void *)&address, sizeof address);
    if (address) return;
    fprintf(stderr, "the stand-in driver needs %s\n", library);
    exit(1);
}

static CUresult unpack(const entry *e, image *to) {
    const char *payload = (const char *)e + e->header_size;
    const size_t size = e->flags & (LZ4 | ZSTD) ? e->unpacked_size : e->size;
    char *bytes = calloc(size + 1, 1);
    if (!bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    size_t made = size;
    if (e->flags & LZ4) {
        int (*decompress)(const char *, char *, int, int);
        load_function(LZ4_LIBRARY, "LZ4_decompress_safe", (void *)&decompress);
        made = (size_t)decompress(payload, bytes, (int)e->packed_size, (int)size);
    } else if (e->flags & ZSTD) {
        size_t (*decompress)(void *, size_t, const void *, size_t);
        load_function(ZSTD_LIBRARY, "ZSTD_decompress", (void *)&decompress);
        made = decompress(bytes, size, payload, e->packed_size);
    } else {
        memcpy(bytes, payload, size);
    }
    if (made != size) {
        free(bytes);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    *to = (image){bytes, size, e->kind == KIND_PTX, (int)e->arch};
    return CUDA_SUCCESS;
}

/* CUDA 12.0 reads PTX 8.0 and 13.0 reads 9.0. 12.6 brought no new version. */
static bool reads_ptx(int driver_version, const entry *e) {
    const int major = driver_version / 1000, minor = driver_version % 1000 / 10;
    return e->ptx_major * 100 + e->ptx_minor <=
           (major - 4) * 100 + minor - (major == 12 && minor >= 6);
}

static bool runs_on(const entry *e, int arch) {
    const int own = (int)e->arch;
    if (e->flags & ONE_ARCH_ONLY) return own == arch;
    return own <= arch && (e->kind == KIND_PTX || own / 10 == arch / 10);
}

CUresult pick_image(const void *fatbin, int arch, int driver_version, bool any, image *picked) {
    const fatbin_header *header = fatbin;
    const char *start = (const char *)fatbin + header->header_size;
    const entry *cubin = NULL, *ptx = NULL, *e;
    for (const char *at = start; at < start + header->size; at += e->header_size + e->size) {
        e = (const entry *)at;
        const entry **best = e->kind == KIND_PTX ? &ptx : &cubin;
        if (runs_on(e, arch) && (!*best || e->arch > (*best)->arch)) *best = e;
    }
    if (cubin && !getenv("CUDA_FORCE_PTX_JIT")) return unpack(cubin, picked);
    if (any) return unpack(ptx ? ptx : (const entry *)start, picked);
    if (!ptx) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (getenv("CUDA_DISABLE_PTX_JIT")) return CUDA_ERROR_JIT_COMPILATION_DISABLED;
    return reads_ptx(driver_version, ptx) ? unpack(ptx, picked)
                                          : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

/* ELF64's, which Windows has no header for. */
typedef struct elf_header {
    char start[40];
    uint64_t sections_at;
    char middle[12];
    uint16_t section_count, names_section;
} elf_header;

typedef struct section {
    uint32_t name, type;
    uint64_t flags, address, offset, size, rest[3];
} section;

static const section *section_named(const image *code, const char *prefix, const char *name) {
    const elf_header *header = (const elf_header *)code->bytes;
    const section *sections = (const section *)(code->bytes + header->sections_at);
    const char *names = code->bytes + sections[header->names_section].offset;
    const size_t length = strlen(prefix);
    for (const section *s = sections; s < sections + header->section_count; s++)
        if (!strncmp(names + s->name, prefix, length) && !strcmp(names + s->name + length, name))
            return s;
    return NULL;
}

/* A kernel's .nv.info section is a list of words: a format, an attribute, and a value or a size. */
static bool find_in_cubin(const image *code, const char *name, signature *found) {
    enum { SIZED = 4, MAX_THREADS = 0x05, PARAMETER = 0x17, RESERVED_SHARED = 1024 };
    const section *info = section_named(code, ".nv.info.", name);
    if (!info) return false;
    const uint32_t *word = (const uint32_t *)(code->bytes + info->offset);
    for (const uint32_t *end = word + info->size / 4; word < end; word++) {
        if ((*word & 0xff) != SIZED) continue;
        const unsigned attribute = *word >> 8 & 0xff;
        if (attribute == MAX_THREADS) found->max_threads = (int)(word[1] * word[2] * word[3]);
        if (attribute == PARAMETER && (word[2] & 0xffff) < MAX_PARAMETERS) {
            found->parameter_sizes[word[2] & 0xffff] = word[3] >> 18;
            found->parameter_count++;
        }
        word += (*word >> 16) / 4;
    }
    /* From sm_90 on, the section also holds what the system keeps for itself. */
    const section *shared = section_named(code, ".nv.shared.", name);
    found->static_shared = shared ? (int)shared->size : 0;
    if (code->arch >= 90 && found->static_shared >= RESERVED_SHARED)
        found->static_shared -= RESERVED_SHARED;
    return true;
}

/* The size in a line such as ".param .u64 a," or ".shared .align 4 .b8 b[64];". */
static unsigned declared_size(const char *line) {
    const char *end = line + strcspn(line, "\n");
    unsigned size = 0;
    for (const char *at = line; at < end; at++) {
        if (!size && *at == '.' && strchr("busf", at[1]))
            size = (unsigned)strtoul(at + 2, NULL, 10) / 8;
        if (*at == '[') size *= (unsigned)strtoul(at + 1, NULL, 10);
    }
    return size;
}

static bool starts_with(const char *text, const char *word) {
    return !strncmp(text, word, strlen(word));
}

static bool find_in_ptx(const image *code, const char *name, signature *found) {
    const char *line = code->bytes;
    do {
        line = strstr(line, ".entry ");
        if (!line) return false;
        line += strlen(".entry ");
    } while (!starts_with(line, name) || line[strlen(name)] != '(');
    /* Declarations end at the first instruction, or with the body. */
    while ((line = strchr(line, '\n'))) {
        line += strspn(line, "\n\t ");
        if (!*line || !strchr(".){/", *line)) break;
        if (starts_with(line, ".param") && found->parameter_count < MAX_PARAMETERS)
            found->parameter_sizes[found->parameter_count++] = declared_size(line);
        if (starts_with(line, ".shared")) found->static_shared += (int)declared_size(line);
        if (starts_with(line, ".maxntid"))
            found->max_threads = (int)strtol(line + strlen(".maxntid"), NULL, 10);
    }
    return true;
}

bool find_kernel(const image *code, const char *name, signature *found) {
    *found = (signature){.max_threads = 1024};
    return (code->is_ptx ? find_in_ptx : find_in_cubin)(code, name, found);
}
