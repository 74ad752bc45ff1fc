"""Files on disks and in buckets: paths, the lease, table formats, writers and downloads."""
