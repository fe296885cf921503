class Module:
    def __init__(self, **parts):
        self._modules = parts

    def _call_impl(self, *args, **kwargs):
        return self.forward(*args, **kwargs)

    __call__ = _call_impl

    def forward(self, then=lambda: None):
        return then()
