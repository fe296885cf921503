import functools


@functools.lru_cache
def _compile_module_with_cache(source, then):
    return then()
