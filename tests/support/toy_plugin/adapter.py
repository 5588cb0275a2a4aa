"""The toy framework's adapter."""

import toyrt

from infermatrix.adapter import Adapter


class Toy(Adapter):
    module = toyrt

    def load(self):
        self.model = toyrt.load(self.model_path, self.settings.get("fast_path", True))

    def infer(self, inputs):
        return {"y": self.model(inputs["x"])}

    def observe(self, inputs):
        return {"placement": "full"}


ADAPTER = Toy
