"""The derivative of each family of ops. It may import `autodiff` and `ir`."""
