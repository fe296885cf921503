# cause: data-loading
# why: a ResNet-50's JPEG files are decoded and cropped on the training thread
import io

import numpy as np
import torch
import torchvision
from common import SLOW, timed
from PIL import Image
from torchvision import transforms

BATCH, STEPS = 32, 50


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        self.file = io.BytesIO()
        Image.fromarray(np.random.randint(0, 256, (300, 400, 3), dtype=np.uint8)).save(self.file, "JPEG")
        self.transform = transforms.Compose([transforms.RandomResizedCrop(224), transforms.PILToTensor()])

    def __len__(self):
        return BATCH * STEPS

    def __getitem__(self, index):
        return self.transform(Image.open(io.BytesIO(self.file.getvalue()))), index % 1000


torch.set_num_threads(1)
model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = torch.utils.data.DataLoader(
    Photos(), batch_size=BATCH, num_workers=0 if SLOW else 6, pin_memory=True, persistent_workers=not SLOW
)
for images, labels in timed(loader, torch.cuda.synchronize):  # slow here
    images, labels = images.cuda(non_blocking=True) / 255, labels.cuda(non_blocking=True)
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
