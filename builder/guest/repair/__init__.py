"""The repair and licenses steps: bundling libraries, and collecting their licences."""
