# Writes each NAME.cl of FILES into the C file OUTPUT, as the string avk_NAME_cl. A #line directive
# makes the compiler's log name the file.
set(code "")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(HEX "#line 1 \"${name}.cl\"\n${text}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "const char avk_${name}_cl[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
