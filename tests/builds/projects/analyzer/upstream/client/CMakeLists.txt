cmake_minimum_required(VERSION 3.20)
project(client NONE)
set(TRITON_THIRD_PARTY_REPO_TAG "main" CACHE STRING "Which of the folders in branches/ is fetched")
include(ExternalProject)
ExternalProject_Add(grpc
  URL ${CMAKE_SOURCE_DIR}/branches/${TRITON_THIRD_PARTY_REPO_TAG}
  SOURCE_DIR ${FETCHED}
  INSTALL_COMMAND "")
