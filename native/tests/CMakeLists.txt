option(EDGECNN_LIBFUZZER "Also build `fuzz`, which needs Clang and -fsanitize=fuzzer-no-link" OFF)

add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic)
link_libraries(edgecnn m)
set(cases cases.c case_nms.c case_preprocess.c case_decode.c case_views.c)

add_executable(contract contract.c)
add_test(NAME contract COMMAND contract)
add_executable(seeded seeded.c ${cases})
add_test(NAME seeded COMMAND seeded 3000)

if(EDGECNN_LIBFUZZER)
  add_executable(fuzz ${cases})
  target_link_libraries(fuzz -fsanitize=fuzzer)
endif()
