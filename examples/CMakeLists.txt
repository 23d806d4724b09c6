add_executable(first first.c)
target_link_libraries(first PRIVATE avkern::avkern)

find_package(PNG QUIET)
if(PNG_FOUND)
  add_executable(interpolate interpolate/main.c interpolate/motion.c interpolate/ops.c interpolate/image.c
                             interpolate/png_file.c)
  target_link_libraries(interpolate PRIVATE avkern::avkern PNG::PNG m)
else()
  message(STATUS "avkern: without the interpolate example, which needs libpng")
endif()
