"""Reads HDFS through ringcache, and directly when no node answers.

`FileSystem` is for fsspec's users, and `ringcache.iceberg.FileIO` for PyIceberg.
"""

from ._file import File
from ._filesystem import FileSystem
from ._native import VERSION as __version__

__all__ = ["File", "FileSystem", "__version__"]
