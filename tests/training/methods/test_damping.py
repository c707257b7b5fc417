import torch

from handful_training.backbones.kernel_head import KernelHead


def test_a_direction_that_varies_within_every_class_is_damped_and_the_spread_is_kept():
    torch.manual_seed(0)
    nuisance = torch.nn.functional.normalize(torch.randn(16), dim=0)
    classes = [torch.randn(200, 32) + 5 * torch.randn(200, 1) * nuisance.repeat(2) for _ in range(5)]
    plain, damped = KernelHead(2, 16), KernelHead(2, 16, damped=2)
    spectra = []
    for head in (plain, damped):
        head.calibrate(classes)
        spectra.append(torch.linalg.eigvalsh(head.standardise(torch.cat(classes))[:, :16].T.cov()))
    torch.testing.assert_close(plain.scale, damped.scale)
    assert spectra[1][-1] < 0.6 * spectra[0][-1]
    torch.testing.assert_close(spectra[1].sum(), spectra[0].sum(), rtol=0.02, atol=0)
