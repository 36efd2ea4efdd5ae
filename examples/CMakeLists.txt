# cmake -S examples -B build/examples -DBUNDLE=resnet18-arm
cmake_minimum_required(VERSION 3.13...3.31)
project(edgecnn_examples LANGUAGES C)

set(BUNDLE "" CACHE PATH "A folder that `edgecnn export` wrote")
if(NOT EXISTS "${BUNDLE}/model.h")
  message(FATAL_ERROR "Set BUNDLE to a folder that `edgecnn export` wrote, with -DBUNDLE=FOLDER.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 99)

# An installed library if there is one, or else the one in this checkout.
find_package(edgecnn 1 QUIET)
if(NOT edgecnn_FOUND)
  option(EDGECNN_RUNNER "" OFF)
  add_subdirectory(../native edgecnn)
endif()

add_library(pipeline STATIC pipeline.c)
target_include_directories(pipeline PUBLIC "${BUNDLE}")
target_link_libraries(pipeline PUBLIC edgecnn::edgecnn)

add_executable(any_runtime any_runtime.c)
target_link_libraries(any_runtime pipeline)
