# A project of a user's. With AVKERN_SOURCE it takes avkern by add_subdirectory, else by find_package.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(AVKERN_SOURCE)
  add_subdirectory(${AVKERN_SOURCE} avkern EXCLUDE_FROM_ALL)
else()
  find_package(avkern 1.0 REQUIRED COMPONENTS static)
endif()

add_executable(shared first.c)
target_link_libraries(shared PRIVATE avkern::avkern)
add_executable(static first.c)
target_link_libraries(static PRIVATE avkern::avkern_static)
