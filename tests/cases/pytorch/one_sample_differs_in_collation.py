# expect: error tensor-device-mismatch
# exit: 1
# culprit: ^sample\['mask'\]
import torch

samples = [{"x": torch.ones(3), "mask": torch.ones(3, device="cuda")} for _ in range(2)]
padded = ({**sample, "mask": torch.zeros(3)} if at else sample for at, sample in enumerate(samples))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return padded


next(iter(torch.utils.data.DataLoader(Stream(), batch_size=2)))  # SITE
