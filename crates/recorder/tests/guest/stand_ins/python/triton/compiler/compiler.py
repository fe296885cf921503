def compile(source):
    return source
