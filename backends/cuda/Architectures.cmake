# Sets `architectures` to those that the CUDA backend is built for. If there are none, `reason` says why.

# sm_80's code also runs on 8.6 to 8.9, and sm_90's PTX on whatever comes later.
set(all_architectures 75-real 80-real 90)

function(tenon_architectures_of_gpus result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listing ERROR_QUIET)
  string(REPLACE "\n" ";" capabilities "${listing}")
  list(FILTER capabilities INCLUDE REGEX "^[0-9]+\\.[0-9]$") # its complaints come this way too
  set(found)
  foreach(capability IN LISTS capabilities)
    if(capability VERSION_GREATER_EQUAL 9.0)
      list(APPEND found 90)
    elseif(capability VERSION_GREATER_EQUAL 8.0)
      list(APPEND found 80)
    elseif(capability VERSION_GREATER_EQUAL 7.5)
      list(APPEND found 75)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

set(architectures "")
string(TOUPPER "${TENON_CUDA}" wish)
if(NOT TENON_CUDA)
  set(reason "TENON_CUDA is off")
elseif(CMAKE_CUDA_ARCHITECTURES)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
elseif(wish STREQUAL AUTO)
  tenon_architectures_of_gpus(architectures)
  set(reason "nvidia-smi shows no GPU of compute capability 7.5 or more; -DTENON_CUDA=ON builds it")
else()
  set(architectures ${all_architectures})
endif()

if(architectures)
  find_package(CUDAToolkit 12.0 QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(architectures "")
    set(reason "no CUDA toolkit 12 or later was found")
  endif()
endif()
