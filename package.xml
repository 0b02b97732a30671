<?xml version="1.0"?>
<package format="3">
  <name>decision_node</name>
  <version>0.1.0</version>
  <description>Stop or continue from a detector's scores, with a tuned threshold.</description>
  <maintainer email="maintainers@example.org">The decision_node maintainers</maintainer>
  <license>Apache-2.0</license>
  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
