"""Run DocVQA with a small vision model behind a loopback server.

pip install torch "transformers<5" num2words
python measure/benchmarks_vision.py FOLDER
"""

import base64
import io
import sys
from pathlib import Path

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from loopback import Server

import sspe
from sspe.core.data import Message

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Reader:
    def __init__(self):
        self.processor = AutoProcessor.from_pretrained(MODEL)
        self.model = AutoModelForImageTextToText.from_pretrained(MODEL)

    def reply(self, messages):
        message = Message.from_chat(messages[-1])
        files = (io.BytesIO(base64.b64decode(page.base64)) for page in message.images)
        pages = [Image.open(file).convert("RGB") for file in files]
        content = [*({"type": "image"} for _ in pages), {"type": "text", "text": message.content}]
        prompt = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = self.processor(text=prompt, images=pages or None, return_tensors="pt")
        tokens = self.model.generate(**inputs, max_new_tokens=32, do_sample=False)[0]
        return self.processor.decode(tokens[inputs.input_ids.shape[1] :], skip_special_tokens=True)


server = Server(Reader())
result = sspe.evaluate(f"benchmark:docvqa:{sys.argv[1]}", concurrency=1, **server.options)
for task in result.results:
    print(f"{task.id}: {task.output!r}, passed {task.passed}, ANLS {task.soft:.2f}")
print(f"Exact {result.accuracy:.2f}, ANLS {result.soft:.2f}, on {result.tasks} tasks")
