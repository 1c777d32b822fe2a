"""Instructions that ptxas leaves without a line of their own."""

import pytest

from gpuprobe.machine_code.listing import Instruction
from gpuprobe.machine_code.stalls.lines import users_lines


@pytest.mark.parametrize(("exit_line", "charged"), [(9, [5, 5, 8]), (5, [3, 7, 8])])
def test_a_wgmma_is_charged_to_the_fence_of_its_batch_if_that_has_a_line_of_its_own(exit_line, charged):
    code = [("WARPGROUP.ARRIVE", "", 5), ("UMOV", "", 3), ("HGMMA.64x256x16.F32", "R24", 3), ("IMAD", "", 7)]
    code += [("QGMMA.64x256x32.F32", "R24, gsb0", 7), ("HGMMA.64x8x16.F32", "R8, gsb0", 8), ("EXIT", "", exit_line)]
    lines = users_lines([Instruction(opcode, rest, origin=(("/home/gemm.cu", at),)) for opcode, rest, at in code])
    assert [line for (_, line), (opcode, *_) in zip(lines, code, strict=True) if "GMMA" in opcode] == charged
    assert (lines[1][1], lines[3][1]) == (3, 7)


@pytest.mark.parametrize(("asks", "charged"), [("SYNCS.PHASECHK.TRANS64.TRYWAIT", 7), ("LDG.E", 3)])
def test_a_barriers_retry_is_charged_to_its_first_try_and_no_other_detour_is(asks, charged):
    wait = "SYNCS.PHASECHK.TRANS64.TRYWAIT"
    code = [(wait, "", None, 3), ("BRA", "!P0", 5, 3), (asks, "", None, 7), ("BRA", "!P1", 8, 7), ("EXIT", "", None, 9)]
    code += [(wait, "", None, 3), ("BRA", "!P0", 5, 3), ("BRA", "", 2, 3)]
    code += [(asks, "", None, 3), ("BRA", "!P1", 8, 3), ("BRA", "", 4, 3)]
    lines = users_lines(
        [Instruction(name, "", predicate=when, target=to, origin=(("/home/k.cu", at),)) for name, when, to, at in code]
    )
    assert [line for _, line in lines] == [3, 3, 7, 7, 9, 3, 3, 3, charged, charged, charged]
