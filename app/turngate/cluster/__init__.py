"""What nodes that share a store say to each other."""
