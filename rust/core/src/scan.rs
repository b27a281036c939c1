//! The vector scan that finds who is due in one block of alarms.

/// Slots in a block.
pub(crate) const BLOCK: usize = 4096;

/// The low 16 bits of each slot's alarm.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Alarms(pub [u16; BLOCK]);

/// One bit for each slot of a block.
pub(crate) type Hits = [u64; BLOCK / 64];

/// An implementation of the scan that this CPU can run. All give the same result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kernel(Isa);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Kernel {
    /// The kernels that this CPU can run, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let candidates = [
            (Isa::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx2, x86::has_avx2()),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, x86::has_avx2() && is_x86_feature_detected!("avx512bw")),
        ];
        (candidates.into_iter()).filter_map(|(isa, present)| present.then_some(Self(isa)))
    }

    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self(Isa::Portable))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Isa::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => "avx512",
        }
    }

    /// Calls `work`. Whatever is inlined into it may use this kernel's vector instructions.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            Isa::Portable => work(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes a kernel, and it called `has_avx2` for these.
            Isa::Avx2 | Isa::Avx512 => unsafe { x86::with_avx2(work) },
        }
    }

    /// Marks the alarms that equal `now`, and returns how many of the following ticks have none.
    #[allow(unsafe_code)]
    pub(crate) fn scan(self, alarms: &Alarms, now: u16, hits: &mut Hits) -> u16 {
        match self.0 {
            Isa::Portable => portable(alarms, now, hits),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes a kernel, and it saw that the CPU has AVX2.
            Isa::Avx2 => unsafe { x86::avx2(alarms, now, hits) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: likewise for AVX-512BW.
            Isa::Avx512 => unsafe { x86::avx512(alarms, now, hits) },
        }
    }
}

/// Written so that the compiler vectorises the common case, a group with no hit.
fn portable(alarms: &Alarms, now: u16, hits: &mut Hits) -> u16 {
    let mut gap = u16::MAX;
    for (group, hit) in alarms.0.as_chunks::<64>().0.iter().zip(hits) {
        let mut any = false;
        for &alarm in group {
            any |= alarm == now;
            gap = gap.min(alarm.wrapping_sub(now).wrapping_sub(1));
        }
        *hit = match any {
            true => (group.iter().rev()).fold(0, |bits, &it| bits << 1 | u64::from(it == now)),
            false => 0,
        };
    }
    gap
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Alarms, Hits};

    pub fn has_avx2() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
    }

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[target_feature(enable = "avx2")]
    fn lowest(lanes: __m256i) -> u16 {
        let [low, high]: [__m128i; 2] = cast(lanes);
        _mm_cvtsi128_si32(_mm_minpos_epu16(_mm_min_epu16(low, high))) as u16
    }

    #[target_feature(enable = "avx2")]
    pub fn avx2(alarms: &Alarms, now: u16, hits: &mut Hits) -> u16 {
        let due = _mm256_set1_epi16(now as i16);
        let next = _mm256_set1_epi16(now.wrapping_add(1) as i16);
        let mut gaps = _mm256_set1_epi16(-1);
        let halves: &mut [u32] = bytemuck::cast_slice_mut(hits);
        for (group, hit) in alarms.0.as_chunks::<32>().0.iter().zip(halves) {
            let [a, b]: [__m256i; 2] = cast(*group);
            let both = _mm256_min_epu16(_mm256_sub_epi16(a, next), _mm256_sub_epi16(b, next));
            gaps = _mm256_min_epu16(gaps, both);
            // Packing interleaves the 128-bit halves of its inputs, and the permute undoes that.
            let equal = _mm256_packs_epi16(_mm256_cmpeq_epi16(a, due), _mm256_cmpeq_epi16(b, due));
            *hit = _mm256_movemask_epi8(_mm256_permute4x64_epi64::<0b11_01_10_00>(equal)) as u32;
        }
        lowest(gaps)
    }

    #[target_feature(enable = "avx512bw")]
    pub fn avx512(alarms: &Alarms, now: u16, hits: &mut Hits) -> u16 {
        let due = _mm512_set1_epi16(now as i16);
        let next = _mm512_set1_epi16(now.wrapping_add(1) as i16);
        let mut gaps = _mm512_set1_epi16(-1);
        for (group, hit) in alarms.0.as_chunks::<64>().0.iter().zip(hits) {
            let [a, b]: [__m512i; 2] = cast(*group);
            let both = _mm512_min_epu16(_mm512_sub_epi16(a, next), _mm512_sub_epi16(b, next));
            gaps = _mm512_min_epu16(gaps, both);
            *hit = u64::from(_mm512_cmpeq_epi16_mask(a, due))
                | u64::from(_mm512_cmpeq_epi16_mask(b, due)) << 32;
        }
        let halves = (_mm512_castsi512_si256(gaps), _mm512_extracti64x4_epi64::<1>(gaps));
        lowest(_mm256_min_epu16(halves.0, halves.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draws::draw;

    #[test]
    fn every_kernel_finds_the_same_hits_and_gap() {
        let mut counter = 1;
        for round in 0..400 {
            let now = [0, 1, 32_767, 32_768, 65_535][round % 5];
            let spread = [0, 3, 500, 65_535][round % 4];
            let mut alarm = |_| (u64::from(now) + draw(&mut counter, spread)) as u16;
            let alarms = Alarms(std::array::from_fn(&mut alarm));
            let later = alarms.0.iter().filter(|&&it| it != now);
            let gap = later.map(|it| it.wrapping_sub(now) - 1).min();

            for kernel in Kernel::available() {
                let mut hits = [u64::MAX; BLOCK / 64];
                assert_eq!(kernel.scan(&alarms, now, &mut hits), gap.unwrap_or(u16::MAX));
                for (slot, &alarm) in alarms.0.iter().enumerate() {
                    let hit = hits[slot / 64] >> (slot % 64) & 1 == 1;
                    assert_eq!(hit, alarm == now, "{kernel:?}, round {round}, slot {slot}");
                }
            }
        }
    }
}
