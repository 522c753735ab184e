cmake_minimum_required(VERSION 3.20)
set(PACKAGE_VERSION       "1.54.3")
project(grpc NONE)
