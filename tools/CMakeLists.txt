add_executable(tenon_command
  audit/aarch64.c
  audit/audit.c
  audit/listing.c
  audit/ptx.c
  audit/reason.c
  audit/report.c
  audit/span.c
  audit/table.c
  audit/x86.c
  compiler.c
  demo/autocast.c
  demo/batchnorm.c
  demo/chain.c
  demo/demo.c
  demo/fp64.c
  demo/fp8.c
  demo/gpu_code.c
  demo/half.c
  demo/host_loop.c
  demo/intermediate.c
  demo/literal.c
  demo/model.c
  demo/reduced_reduction.c
  demo/env.c
  demo/tf32.c
  demo/x87.c
  diff.c
  explain.c
  info.c
  machine.c
  main.c
  print.c
  run.c)
target_link_libraries(tenon_command PRIVATE
  tenon tenon_bench tenon_harness tenon_explain tenon_conventions Threads::Threads m)
set_target_properties(tenon_command PROPERTIES OUTPUT_NAME tenon)

add_subdirectory(bench)
add_subdirectory(explain)
add_subdirectory(harness)
