cmake_minimum_required(VERSION 3.20)
project(dempt_kernels LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A compiler might fuse a product and a sum for some numbers of rows, and not for others.
add_compile_options(-Wall -Wextra -ffp-contract=off)

# The kernels know nothing of XLA, so the tests can also build them into a program of their own.
add_library(kernels STATIC product.cc sequence_attention.cc step_attention.cc)
target_include_directories(kernels PUBLIC .)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(kernels PRIVATE avx2.cc avx512_vnni.cc)
  set_source_files_properties(avx2.cc PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(
    avx512_vnni.cc PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512vl;-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(kernels PRIVATE neon_dot.cc)
  set_source_files_properties(neon_dot.cc PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()

if(SKBUILD)
  find_package(Python COMPONENTS Interpreter REQUIRED)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(*jaxlib.__path__, end='')"
    OUTPUT_VARIABLE JAXLIB COMMAND_ERROR_IS_FATAL ANY)
  add_library(dempt_kernels MODULE handlers.cc)
  target_include_directories(dempt_kernels SYSTEM PRIVATE "${JAXLIB}/include")
  target_link_libraries(dempt_kernels PRIVATE kernels)
  install(TARGETS dempt_kernels DESTINATION dempt_jax/models/kernels/native)
endif()
