"""Runs PaddleOCR's whole pipeline, which finds the lines of text, turns them upright and reads them."""


def load(device, config):
    from paddleocr import PaddleOCR

    reader = PaddleOCR(lang="en", use_angle_cls=True, use_gpu=device == "cuda", show_log=False)

    def read(inputs):
        lines = reader.ocr(inputs["page"])[0] or []
        return {"text": [text for _, (text, _) in lines]}

    return read
