# The runner is always a shared library, so that a C program need not know that TensorRT's part is
# C++. It has no version in its name, since a wheel cannot hold the links for that.
file(GLOB runner_sources model/*.c)
add_library(edgecnn_model SHARED ${runner_sources})
add_library(edgecnn::model ALIAS edgecnn_model)
set_target_properties(edgecnn_model PROPERTIES EXPORT_NAME model INSTALL_RPATH $ORIGIN)
target_link_libraries(edgecnn_model PUBLIC edgecnn PRIVATE ${CMAKE_DL_LIBS} m)
target_compile_options(edgecnn_model PRIVATE ${own_flags})

if(EDGECNN_TENSORRT_INCLUDE OR NOT CMAKE_CROSSCOMPILING)
  find_path(EDGECNN_TENSORRT_INCLUDE NvInferRuntime.h)
  find_path(EDGECNN_CUDA_INCLUDE cuda_runtime_api.h PATHS /usr/local/cuda/include)
endif()
if(EDGECNN_TENSORRT_INCLUDE AND EDGECNN_CUDA_INCLUDE)
  enable_language(CXX)
  target_sources(edgecnn_model PRIVATE model/nvinfer.cpp)
  target_compile_definitions(edgecnn_model PRIVATE EDGECNN_WITH_TENSORRT)
  target_include_directories(edgecnn_model SYSTEM PRIVATE
    ${EDGECNN_TENSORRT_INCLUDE} ${EDGECNN_CUDA_INCLUDE})
  set_target_properties(edgecnn_model PROPERTIES CXX_STANDARD 14 CXX_VISIBILITY_PRESET hidden)
endif()
