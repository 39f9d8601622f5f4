"""What every LLVM target shares: scalar operations and vector math."""
