# A superbuild that hands on one of the two tags that its client reads.
cmake_minimum_required(VERSION 3.20)
project(superbuild NONE)
include(ExternalProject)
ExternalProject_Add(cc-clients
  SOURCE_DIR ${CMAKE_SOURCE_DIR}/client
  CMAKE_CACHE_ARGS
    -DTRITON_CORE_REPO_TAG:STRING=${TRITON_CORE_REPO_TAG}
    -DFETCHED:PATH=${CMAKE_BINARY_DIR}/grpc
  INSTALL_COMMAND "")
ExternalProject_Add(tool
  SOURCE_DIR ${CMAKE_SOURCE_DIR}/tool
  BINARY_DIR ${CMAKE_BINARY_DIR}/tool
  CMAKE_CACHE_ARGS -DCMAKE_BUILD_TYPE:STRING=Release
  DEPENDS cc-clients
  INSTALL_COMMAND "")
