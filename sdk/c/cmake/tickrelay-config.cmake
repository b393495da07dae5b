# For find_package(tickrelay): defines tickrelay::shared and tickrelay::static.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tickrelay-targets.cmake)
