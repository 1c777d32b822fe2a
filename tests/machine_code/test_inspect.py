import json
import random
import re
import struct
import subprocess

import pytest

from gpuprobe.api.inspect import inspect_file
from gpuprobe.errors import InputError, UnavailableError
from gpuprobe.machine_code import compilers, mix, sass, triton_cache
from gpuprobe.machine_code.artifacts import Artifact, kernels_of
from gpuprobe.machine_code.listing import Instruction, Listing

pytestmark = pytest.mark.slow
SOURCE = r"""
extern "C" __global__ void __launch_bounds__(256) wide(const float4* in, float4* out) {
    __shared__ float4 tile[3000];
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.y];
}
template <int N> __global__ void indexed(const char* in, float* out, int rounds) {
    float own[N];
#pragma unroll 1
    for (int i = 0; i < rounds; i++) own[in[i]] += i;
    out[0] = own[rounds];
}
template __global__ void indexed<100>(const char*, float*, int);
extern "C" __global__ void matrix(float* out, unsigned a) {
    __shared__ float4 staged;
    const unsigned target = __cvta_generic_to_shared(&staged);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(out));
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                 : "+f"(out[0]), "+f"(out[1]), "+f"(out[2]), "+f"(out[3]) : "r"(a));
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "kernels.cu"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def compiled(source):
    try:
        sass.find_nvdisasm()
        return {name: compilers.with_nvrtc(source, name, []) for name in ("sm_80", "sm_90")}
    except UnavailableError as error:
        pytest.skip(error.cause)


def by_name(path, *arguments):
    return {re.sub(r"^void |<.*", "", code.name): code for code in inspect_file(path, *arguments).kernels}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_a_cubin_by_its_content(compiled, tmp_path, architecture):
    (tmp_path / "code").write_bytes(compiled[architecture].cubin)
    wide, indexed, matrix = map(by_name(tmp_path / "code").get, ("wide", "indexed", "matrix"))
    assert (wide.architecture, wide.launch.block, wide.launch.shared_bytes) == (architecture, (256, 1, 1), 48000)
    assert (wide.load_bytes, wide.store_bytes, wide.features, wide.launch.local_bytes) == ({16: 1}, {16: 1}, [], 0)
    assert (indexed.launch.local_bytes, indexed.load_bytes, indexed.spill_instructions) == (400, {1: 1}, 3)
    assert indexed.loop_mix["local memory"] == 2 and "@" in indexed.texts["SASS"]
    assert matrix.features == ["mma.sync", "async copy"]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_100"])
def test_bytes_in_flight_tell_a_chain_of_loads_from_loads_side_by_side(compiled, write, architecture):
    text = """
    extern "C" __global__ void chain(const int* in, int* out) { out[0] = in[in[in[in[threadIdx.x]]]]; }
    extern "C" __global__ void abreast(const int* in, int* out) {
        in += threadIdx.x;
        out[0] = in[0] + in[99] + in[199] + in[299];
    }"""
    cubin = write("loads.cubin", "")
    cubin.write_bytes(compilers.with_nvrtc(write("loads.cu", text + SOURCE), architecture, []).cubin)
    found = {name: code.bytes_in_flight for name, code in by_name(cubin).items()}
    assert found == {"chain": 4, "abreast": 16, "wide": 16, "indexed": 1, "matrix": None}


def test_registers_are_those_that_ptxas_reports(compiled, write, nvcc):
    text = re.sub(r"\.version .*", ".version 8.0", compiled["sm_80"].ptx)  # NVRTC may be newer than ptxas
    ptx = write("kernels.ptx", text)
    command = [compilers.find_tool("ptxas"), "-v", "-arch=sm_80", "-o", ptx.with_suffix(".o"), ptx]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    kernels = by_name(ptx)
    for name in ("wide", "indexed", "matrix"):
        assert kernels[name].launch.registers == int(re.search(rf"(?s)function '\w*{name}.*?Used (\d+)", log)[1])
        assert kernels[name].texts["PTX"].count(".entry") == 1


def test_the_command_on_source(cli, compiled, source, tmp_path):
    done = cli("inspect", source, "--arch", "sm_80", "--kernel", "wide", "-o", "page.html")
    # 164 KiB take three blocks of 48,000 + 1,024 bytes: 768 of 2,048 threads.
    assert done.code == 0 and "38% (3 blocks, limited by shared memory)" in done.out and "matrix" not in done.out
    assert "LDG.E.128" in (tmp_path / "page.html").read_text()
    done = cli("inspect", source, "--kernel", "matrix", "--show", "ptx")
    assert "mma.sync" in done.out and not (tmp_path / "results").exists()


def test_without_the_toolkit(cli, compiled, source, write, monkeypatch):
    monkeypatch.setattr(compilers, "_copies", lambda tool: iter(()))
    assert by_name(source)["matrix"].features == ["mma.sync", "async copy"]
    done = cli("inspect", write("k.ptx", compiled["sm_90"].ptx))
    assert done.code == 0 and "ptxas was not found" in done.out and re.search("mma.sync +yes", done.out)


def test_a_triton_folder_gives_the_launch_and_proves_the_back_end(cli, compiled, tmp_path):
    for name, files in {
        "A": {"cubin": compiled["sm_90"].cubin, "ptx": compiled["sm_90"].ptx.encode()},
        "B": {"tileIR": b"cuda_tile.module </pre><script>"},
        "C": {"cubin": b"\x7fELF"},
    }.items():
        (tmp_path / "cache" / name).mkdir(parents=True)
        metadata = {"name": name, "num_warps": 4, "shared": 1000, "target": {"arch": 90, "warp_size": 32}}
        for suffix, content in (files | {"ttir": b"tt.func", "json": json.dumps(metadata).encode()}).items():
            (tmp_path / "cache" / name / f"k.{suffix}").write_bytes(content)
    kernels = by_name(tmp_path / "cache")
    wide = kernels["wide"]
    assert (wide.backend, wide.launch.block, wide.launch.shared_bytes) == ("ptx", (128, 1, 1), 49000)
    assert (kernels["B"].backend, kernels["B"].launch.block) == (triton_cache.TILE_IR, None)
    assert "C is cut short" in cli("inspect", "cache", "-o", "page.html").out
    assert "</pre><script>" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("k.cubin", b"", "is empty"),
        ("k.cubin", b"\x7fELF\x02", "cut short"),
        ("k.ptx", b"hello", "not GPU code"),
        ("k.cu", b"int x = ;", "compile"),
        ("k.cu", b"__device__ int f() { return 1; }", "holds no kernel"),
        ("k.so", b"\x7fELF\2\1" + struct.pack("<12xH44x", 62), "for a CPU"),
        ("k.co", b"__CLANG_OFFLOAD_BUNDLE__\xff", "cut short"),
        ("absent", None, "Cannot read"),
        (".", None, "no kernel of Triton's"),
    ],
)
def test_bad_input(cli, compiled, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    done = cli("inspect", name)
    assert (done.code, len(done.err.splitlines())) == (2, 2) and cause in done.err


def test_a_damaged_cubin_is_read_or_refused(compiled, monkeypatch):
    monkeypatch.setattr(sass, "disassemble", lambda *_: {})
    generator, refused = random.Random(1), 0
    for _ in range(300):
        damaged = bytearray(compiled["sm_90"].cubin)
        for _ in range(40):
            damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        try:
            kernels_of(Artifact("k", bytes(damaged)), print)
        except InputError:
            refused += 1
    assert 0 < refused < 300


def listing_of(*lines):
    return Listing([Instruction(*f"{line} ".split(" ", 1)) for line in lines])


def test_widths_and_features_in_both_vendors_spellings():
    amd = listing_of(
        *("global_load_dwordx4 v[0:3]", "global_load_b96 v", "buffer_load_ushort v", "global_load_d16_hi_u8 v"),
        *("buffer_load_dword v1, s[0:3], 0 offen lds", "v_mfma_f32_32x32x8_f16 a"),
    )
    assert mix.widths_of(amd, "global load") == {16: 1, 12: 1, 4: 1, 2: 1, 1: 1}
    assert mix.features_of(amd) == ["async copy", "MFMA"]
    nvidia = listing_of("LDG.E.LTC128B.64", "LDG.E.U16.CONSTANT", "LDG.E.LTC128B", "LDGDEPBAR", "HFMA2.MMA", "UTCHMMA")
    assert mix.widths_of(nvidia, "global load") == {8: 1, 4: 1, 2: 1}
    assert mix.features_of(nvidia) == ["tcgen05"]


def test_serialised_wgmma():
    assert mix.is_serialised(listing_of(*["HGMMA.64x256x16.F32", "WARPGROUP.DEPBAR.LE"] * 4))
    assert not mix.is_serialised(listing_of(*["HGMMA.64x256x16.F32"] * 4, "WARPGROUP.DEPBAR.LE"))
