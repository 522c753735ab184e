cmake_minimum_required(VERSION 3.20)
set(PACKAGE_VERSION       "1.81.0")
project(grpc NONE)
add_custom_target(hours ALL sleep 9999)
