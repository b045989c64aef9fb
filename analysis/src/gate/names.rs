//! Kernel names that stay the same from run to run and build to build, and read well in a baseline.

use crate::kernel_names;

/// Of a hash or an address.
const LEAST_HEX_DIGITS: usize = 8;

fn is_hash(word: &str) -> bool {
    let digits = word.strip_prefix("0x").unwrap_or(word);
    digits.len() >= LEAST_HEX_DIGITS
        && digits.chars().all(|c| c.is_ascii_hexdigit())
        && word.chars().any(|c| c.is_ascii_alphabetic())
}

fn without_unstable_parts(name: &str) -> String {
    // Numba tags each function with its version and its environment.
    let mut tags = name.split("[abi:");
    let untagged: String = tags
        .next()
        .into_iter()
        .chain(tags.map(|rest| rest.split_once(']').map_or(rest, |(_, after)| after)))
        .collect();
    let pieces = untagged.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    let steady = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if is_hash(word) { format!("#{}", &piece[word.len()..]) } else { piece.into() }
    };
    let name: String = pieces.map(steady).collect();
    // torch.compile and XLA number their kernels in order, so one more renumbers the rest.
    let is_generated = !name.contains('(')
        && (name.starts_with("triton_") || name.contains("fusion") || name.starts_with("wrapped_"));
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(['_', '.']);
    unnumbered.filter(|_| is_generated).unwrap_or(&name).into()
}

/// The short name, and where that leaves out template arguments, a checksum of the whole.
pub fn stable(name: &str) -> String {
    let name = without_unstable_parts(name);
    let short = kernel_names::short(&name);
    let arguments =
        short.split_once('<').map(|(_, arguments)| format!("<{}", arguments.trim_end_matches('>')));
    if arguments.is_none_or(|arguments| name.contains(&format!("{arguments}>("))) {
        return short;
    }
    // FNV-1a, since baselines store it and it must never change.
    let checksum = name
        .bytes()
        .fold(0x811c_9dc5u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{short} ~{:06x}", checksum >> 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_hashes_go_and_types_stay() {
        for (name, expected) in [
            ("triton_poi_fused_add_12", "triton_poi_fused_add"),
            ("loop_add_fusion_3", "loop_add_fusion"),
            ("kernel_9f86d081884c7d65", "kernel_#"),
            ("__main__::count[abi:v2][abi:cw51cXTL](int)", "count"),
            ("void compute<7>(float*, int)", "compute<7>"),
            ("sm80_gemm_128x64_stage_3", "sm80_gemm_128x64_stage_3"),
        ] {
            assert_eq!(stable(name), expected);
        }
        let [float, half] = ["float", "c10::Half"].map(|kind| {
            stable(&format!(
                "void at::each<4, at::native::AddFunctor<{kind}>, std::array<char*, 3ul> >(int)"
            ))
        });
        assert!(float.starts_with("each<AddFunctor> ~") && float != half, "{float}");
    }
}
