# Writes each of FILES, which lie under ROOT, into the C file OUTPUT as a string: NAME.cl as
# avk_NAME_cl, and ops/OP/NAME.cl as avk_OP_NAME_cl. A #line directive makes the compiler's log name
# the file.
set(code "")
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${path})
  string(REGEX REPLACE "^ops/" "" name ${name})
  string(MAKE_C_IDENTIFIER avk_${name} symbol)
  file(READ ${path} text)
  string(HEX "#line 1 \"${name}\"\n${text}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "const char ${symbol}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
