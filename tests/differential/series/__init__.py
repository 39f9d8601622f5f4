"""Random programs on pandas' Series and the columns of frames."""
