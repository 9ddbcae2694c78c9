"""Reads Hugging Face checkpoints into a backbone's sharded weights."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from dempt_jax.errors import DemptError
from dempt_jax.models.attention import View
from dempt_jax.models.hub import Snapshot, find_snapshot
from dempt_jax.models.kernels.choice import choose_kernel
from dempt_jax.models.kernels.native.library import chosen_instructions
from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.native.packing import DTYPES, packed_shapes, quantize
from dempt_jax.models.kernels.native.sequence_attention import NativeAttention
from dempt_jax.models.llm.architecture import TEXT_MODEL, Architecture, read_architecture
from dempt_jax.models.llm.backbone import Backbone, Decoder
from dempt_jax.models.llm.bloom import Bloom
from dempt_jax.models.llm.gemma import Gemma
from dempt_jax.models.llm.hunyuan import Hunyuan
from dempt_jax.models.llm.linear import KERNEL, MULTIPLIER
from dempt_jax.models.llm.llama import Llama
from dempt_jax.models.llm.packed_cache import Stack, packed_stacks
from dempt_jax.models.source import QUANTIZED, compute_dtype
from dempt_jax.models.tensors import StoredTensor, aligned_array, list_tensors
from dempt_jax.parallel.axes import Axis, sharding
from dempt_jax.reporting import log

FAMILIES: dict[str, type[Decoder]] = {
    "llama": Llama,
    "gemma": Gemma,
    "hunyuan": Hunyuan,
    "bloom": Bloom,
}
_INPUT_AXES = {"kernel": -2, "weight": -1}
_THREADS = 4
_ROWS_AT_ONCE = 512  # So few rows of a stored matrix can be transposed in a CPU's cache.

Index = tuple[slice, ...]
WeightPath = tuple[str, ...]


def find_backbone(name: str, revision: str | None = None) -> Snapshot[Architecture]:
    """Finds a language model in a folder or on the Hub, without fetching its weights."""
    return find_snapshot(name, revision, read_architecture)


def abstract_backbone(
    architecture: Architecture, dtype: str, mesh: Mesh | None = None, platform: str | None = None
) -> Backbone:
    """Returns a backbone whose weights are only shapes and shardings.

    The dtype `auto` is float32 on a CPU, else bfloat16. `int8` and `int4` are `auto` with integer
    matrices.
    """
    stacked = _stacked_backbone(architecture, dtype, mesh, platform)
    if not (instructions := chosen_instructions(mesh, platform)):
        return stacked
    leaves, whole = flatten_dict(stacked.weights), mesh and sharding(mesh, ())
    weights = {path: x for path, x in leaves.items() if path[-1] != MULTIPLIER}
    for path, x in weights.items():
        if path[-1] in _INPUT_AXES:
            layers, inputs, outputs = x.shape if path[-1] == KERNEL else (1, *x.shape[::-1])
            shapes = packed_shapes(inputs, outputs, _bits(path, dtype))
            words, scales, multiplier = (
                x.update(shape=(layers, *shape), dtype=kind, sharding=whole)
                for shape, kind in zip(shapes, DTYPES, strict=True)
            )
            weights[path] = Packed(words, scales, multiplier, (inputs, outputs), instructions)
    return Backbone(stacked.decoder, unflatten_dict(weights))


def _bits(path: WeightPath, dtype: str, stored: Sequence[StoredTensor] = ()) -> int:
    """Returns the bits of a packed matrix, which may depend on its `stored` tensors."""
    if dtype in QUANTIZED:  # The embedding and the LM head lose too much in 4.
        return QUANTIZED[dtype] if path[-1] == KERNEL else 8
    # The kernels widen bfloat16 as they read it, so a float32 copy would give the same results.
    is_narrow = {tensor.dtype.name for tensor in stored} == {"bfloat16"}
    return 16 if dtype == "bfloat16" or is_narrow else 32


def _stacked_backbone(
    architecture: Architecture, dtype: str, mesh: Mesh | None, platform: str | None = None
) -> Backbone:
    quantized, dtype = dtype in QUANTIZED, compute_dtype(dtype, platform).name
    decoder = FAMILIES[architecture.family](architecture)
    shapes = jax.eval_shape(
        lambda one: decoder.init(jax.random.key(0), one, View(one)), np.zeros((1, 1), np.int32)
    )

    def leaf(axes: Sequence[tuple[int, Axis]], dtype: str) -> jax.ShapeDtypeStruct:
        shape, names = zip(*axes, strict=True)
        split = sharding(mesh, shape, *names) if mesh else None
        return jax.ShapeDtypeStruct(shape, dtype, sharding=split)

    weights = {}
    for path, x in flatten_dict(shapes["params"]).items():
        names: tuple[Axis, ...] = (None,) * x.ndim
        if path[-1] in _INPUT_AXES:
            names = (None, *decoder.axes[path[-2]]) if path[-1] == "kernel" else ("vocab", None)
        axes = list(zip(x.shape, names, strict=True))
        weights[path] = leaf(axes, "int8" if quantized and path[-1] in _INPUT_AXES else dtype)
        if weights[path].dtype == np.int8:
            del axes[_INPUT_AXES[path[-1]]]
            weights[*path[:-1], MULTIPLIER] = leaf(axes, dtype)
    return Backbone(decoder.clone(dtype=jnp.dtype(dtype), mesh=mesh), unflatten_dict(weights))


def load_backbone(
    snapshot: Snapshot[Architecture], dtype: str = "auto", mesh: Mesh | None = None
) -> tuple[Backbone, str]:
    """Loads the backbone onto its devices, and returns it with a fingerprint of its weights.

    A host reads the slices that its devices hold, one at a time. The fingerprint samples every
    tensor, and is the same however the checkpoint is sharded or prefixed and whatever `dtype` is.
    """
    abstract = _stacked_backbone(snapshot.architecture, dtype, mesh)
    decoder, leaves = abstract.decoder, flatten_dict(abstract.weights)
    stored, instructions = _locate(snapshot, abstract), chosen_instructions(mesh)
    decoder = _with_kernels(decoder, instructions)

    weights: dict[WeightPath, Any] = {}
    if instructions:
        weights |= _load_packed(stored, dtype, mesh, instructions)
    elif dtype == "int4":
        log.warning("int4 needs the native kernels on a single CPU device, so int8 is used.")
    for path in [path for path in stored if path not in weights]:
        paths = [path, (*path[:-1], MULTIPLIER)][: 1 + (leaves[path].dtype == np.int8)]
        arrays = _load(stored[path], path[-1], [leaves[p] for p in paths])
        weights.update(zip(paths, arrays, strict=True))
    return Backbone(decoder, unflatten_dict(weights)), _fingerprint(stored)


def _with_kernels(decoder: Decoder, instructions: str | None) -> Decoder:
    """Gives the decoder the fastest attention that suits it and its devices."""
    a, mesh = decoder.architecture, decoder.mesh
    if a.score_cap is not None:  # Only the portable kernel caps scores.
        return decoder
    if instructions and not decoder.alibi:
        return decoder.clone(kernel=NativeAttention(instructions), instructions=instructions)
    if not mesh:
        return decoder
    return decoder.clone(
        kernel=choose_kernel(a, decoder.alibi, decoder.dtype, mesh.local_devices[0])
    )


def _load_packed(
    stored: dict[WeightPath, list[StoredTensor]], dtype: str, mesh: Mesh | None, instructions: str
) -> dict[WeightPath, Packed]:
    """Returns the matrices packed. The device shares the host's memory."""
    paths = {".".join(path): path for path in stored if path[-1] in _INPUT_AXES}
    stacks = {
        name: Stack(stored[path], _bits(path, dtype, stored[path])) for name, path in paths.items()
    }
    weights, whole = {}, mesh and sharding(mesh, ())
    for name, packing in packed_stacks(stacks).items():
        outputs, inputs = stacks[name].tensors[0].shape
        words, scales, multiplier = jax.device_put(
            [*map(np.asarray, packing)], whole, may_alias=True
        )
        weights[paths[name]] = Packed(words, scales, multiplier, (inputs, outputs), instructions)
    return weights


def backbone_fingerprint(snapshot: Snapshot[Architecture]) -> str:
    """Returns the fingerprint of `load_backbone`, without loading the weights."""
    return _fingerprint(
        _locate(snapshot, _stacked_backbone(snapshot.architecture, "float32", None))
    )


def _fingerprint(stored: dict[WeightPath, list[StoredTensor]]) -> str:
    samples = (tensor.sample() for tensors in stored.values() for tensor in tensors)
    return hashlib.sha256(b"".join(samples)).hexdigest()


def _locate(
    snapshot: Snapshot[Architecture], abstract: Backbone
) -> dict[WeightPath, list[StoredTensor]]:
    """Finds and checks each weight's tensors in the checkpoint: one for each layer, or just one."""
    decoder = abstract.decoder
    tensors = list_tensors(snapshot.weight_files(), decoder.checkpoint_prefix)
    if decoder.architecture.multimodal:  # Checkpoints nest the two prefixes in either order.
        own = (name for name in tensors if name.startswith(TEXT_MODEL))
        tensors = {
            name.removeprefix(TEXT_MODEL).removeprefix(decoder.checkpoint_prefix): tensors[name]
            for name in own
        }
    located: dict[WeightPath, list[StoredTensor]] = {}
    for path, leaf in sorted(flatten_dict(abstract.weights).items()):
        first, *modules, kind = path
        layers = leaf.shape[: int(first == decoder.stack_name)]
        shape = leaf.shape[len(layers) :][:: -1 if kind == "kernel" else 1]
        for layer in np.ndindex(layers) if kind != MULTIPLIER else ():
            last = "bias" if kind == "bias" else "weight"
            name = ".".join([first, *map(str, layer), *modules, last])
            if name not in tensors:
                raise DemptError(f"The weights of {snapshot.name} lack the tensor {name}.")
            if tensors[name].shape != shape:
                raise DemptError(
                    f"The tensor {name} of {snapshot.name} has the shape {tensors[name].shape}, "
                    f"but its config.json implies {shape}."
                )
            located.setdefault(path, []).append(tensors[name])
    return located


def _load(
    tensors: Sequence[StoredTensor], kind: str, leaves: Sequence[jax.ShapeDtypeStruct]
) -> list[jax.Array]:
    """Puts a weight on its devices, followed by its multiplier if it is int8."""
    shardings = [leaf.sharding or jnp.zeros(()).sharding for leaf in leaves]
    holders: dict[str, tuple[Index, list[jax.Device]]] = {}
    for device, index in shardings[0].addressable_devices_indices_map(leaves[0].shape).items():
        holders.setdefault(str(index), (index, []))[1].append(device)  # type: ignore

    shards = []
    for index, devices in holders.values():
        shapes = [s.shard_shape(leaf.shape) for s, leaf in zip(shardings, leaves, strict=True)]
        arrays = [
            aligned_array(shape, leaf.dtype) for shape, leaf in zip(shapes, leaves, strict=True)
        ]
        _read(tensors, index, kind, arrays)
        placed = [jax.device_put(arrays, device, may_alias=True) for device in devices]
        shards += jax.block_until_ready(placed)
    return [
        jax.make_array_from_single_device_arrays(leaf.shape, split, [s[i] for s in shards])
        for i, (leaf, split) in enumerate(zip(leaves, shardings, strict=True))
    ]


def _read(
    tensors: Sequence[StoredTensor], index: Index, kind: str, arrays: list[np.ndarray]
) -> None:
    """Fills `arrays` with the part `index` of the stacked tensors."""
    if arrays[0].ndim == len(tensors[0].shape):
        arrays, index = [array[None] for array in arrays], (slice(None), *index)
    if kind == "kernel":  # Stored as [outputs, inputs].
        arrays, index = [arrays[0].mT, *arrays[1:]], (index[0], index[2], index[1])

    def copy(layer: int, first: int) -> None:
        some = slice(first, first + _ROWS_AT_ONCE)
        rows = tensors[layer].mapped()[index[1]][some]
        if len(arrays) > 1:  # A multiplier depends on its whole row, also on other hosts' parts.
            rows, arrays[1][layer, some] = quantize(rows)
        arrays[0][layer, some] = rows[:, *index[2:]]

    firsts = range(0, arrays[0].shape[1], _ROWS_AT_ONCE)
    with ThreadPoolExecutor(_THREADS) as pool:
        for job in [pool.submit(copy, n, first) for n in range(len(tensors)) for first in firsts]:
            job.result()
