"""A file for each op: its public function, and any rule of its own. Import them from `avkern`."""
