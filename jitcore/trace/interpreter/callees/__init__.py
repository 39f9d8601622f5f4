"""The callees that are not simply inlined: built-in and library functions, decorated ones and those without source."""
