"""The host and the job's accelerators, as one source of reports and readings."""

import dataclasses
import os
from types import TracebackType

from dash_ext import frameworks
from dash_ext.probes.cgroup import Cgroup
from dash_ext.probes.hardware import host_hardware
from dash_ext.probes.host import HostProbe
from dash_ext.probes.nvml import Card, Nvml
from dash_ext.probes.visible import MASK, visible_cards
from dash_ext.records.device import Device
from dash_ext.records.reports import Accelerator, Hardware, Reading


class Machine:
    """`devices` limits the accelerators to look at; by default, all that the job can see."""

    def __init__(self, devices: Device | None = None) -> None:
        self.devices = devices
        self._cgroup = Cgroup()
        self.host = HostProbe(self._cgroup)
        self.nvml = Nvml()
        self._cards: dict[str, Card | None] = {}
        self._matched_by = ""
        self._allocator_devices: dict[str, None] = {}

    def __enter__(self) -> "Machine":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.nvml.close()

    def _wanted(self, device: str) -> bool:
        return self.devices is None or Device.parse(device) in self.devices.devices

    def match_cards(self) -> bool:
        """Look again at which card is which, and say whether that changed.

        Users set the mask, and start their framework, after we have begun.
        """
        known = (framework.gpu_uuids() for framework in frameworks.loaded())
        uuids = next((found for found in known if found is not None), None)
        visible = visible_cards(self.nvml.cards, os.environ, uuids)
        cards = {f"gpu{i}": card for i, card in enumerate(visible.cards) if self._wanted(f"gpu{i}")}
        changed = (cards, visible.matched_by) != (self._cards, self._matched_by)
        self._cards, self._matched_by = cards, visible.matched_by
        return changed

    def _reachable(self) -> list[tuple[str, Card]]:
        return [(name, card) for name, card in self._cards.items() if card and card.handle]

    def gpu_memory(self) -> list[Reading]:
        return [reading for name, card in self._reachable() for reading in card.cheap(name)]

    def gpu_activity(self) -> list[Reading]:
        pids = self.host.pids()
        return [reading for name, card in self._reachable() for reading in card.rest(name, pids)]

    def allocators(self) -> list[Reading]:
        readings = [
            r for f in frameworks.loaded() for r in f.allocators() if self._wanted(r.device)
        ]
        self._allocator_devices.update(dict.fromkeys(reading.device for reading in readings))
        return readings

    def hardware(self) -> Hardware:
        self.match_cards()
        hardware = host_hardware(self._cgroup)
        devices = dict.fromkeys([*self._cards, *self._allocator_devices])
        accelerators = tuple(self._accelerator(name, self._cards.get(name)) for name in devices)
        unknown = {} if accelerators else {"accelerators": self._why_no_gpu()}
        return dataclasses.replace(
            hardware, accelerators=accelerators, unknown=hardware.unknown | unknown
        )

    def _accelerator(self, device: str, card: Card | None) -> Accelerator:
        fields = ("name", "uuid", "total_memory")
        if card is None:
            reason = "only the framework's allocator knows this device"
            return Accelerator(device, unknown=dict.fromkeys(fields, reason))
        answers = (card.name, card.uuid, card.memory()["total"] if card.handle else card.name)
        unknown = {
            f: answer.reason for f, answer in zip(fields, answers, strict=True) if answer.reason
        }
        name, uuid, total = (answer.value for answer in answers)
        return Accelerator(device, name, uuid, total, self._matched_by, unknown)

    def _why_no_gpu(self) -> str:
        if not self.nvml.cards:
            return self.nvml.failure or "the NVIDIA driver finds no card"
        if self.devices is not None:
            return f"recording is limited to {self.devices}"
        return f"{MASK}={os.environ.get(MASK)!r} hides every card"


def has_gpu() -> bool:
    with Machine() as machine:
        machine.allocators()
        return any(a.device.startswith("gpu") for a in machine.hardware().accelerators)
