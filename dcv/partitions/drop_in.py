from dcv.partitions.opening import with_columns as with_columns
