MultiArrayDimension[] dim
uint32 data_offset
