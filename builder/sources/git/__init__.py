"""Git repositories: cached mirrors, and work trees made from them."""
