use bytes::{Buf, BufMut};

use super::{BODY_START, Geometry, Magic, VERSION, VolumeId, seal, unseal};

const MAGIC: Magic = *b"RINGCVOL";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Superblock {
    pub id: VolumeId,
    /// Counts boots.
    pub epoch: u32,
    pub geometry: Geometry,
    /// A clean stop vouches that regions from this epoch on hold what their summaries list. Zero,
    /// as while it is in use, vouches for none.
    pub trusted_from: u32,
}

/// What the two copies say together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Valid(Superblock),
    Newer {
        version: u32,
    },
    /// Neither is valid, but one has our magic number.
    Damaged,
    Nothing,
}

impl Superblock {
    pub fn new(id: VolumeId, epoch: u32, geometry: Geometry) -> Self {
        Self { id, epoch, geometry, trusted_from: 0 }
    }

    /// The oldest format that can describe it, so that an earlier release can still open it.
    pub fn version(&self) -> u32 {
        if self.geometry.first_regions == self.geometry.regions { 1 } else { VERSION }
    }

    pub fn encode(&self, block: &mut [u8]) {
        let Geometry { volume_bytes, page_bytes, partitions, regions, region_bytes, first_regions } =
            self.geometry;
        seal(block, &MAGIC, |out| {
            out.put_u32_le(self.version());
            out.put_u128_le(self.id.0);
            out.put_u32_le(self.epoch);
            out.put_u64_le(volume_bytes);
            for field in [page_bytes, partitions, regions, region_bytes] {
                out.put_u32_le(field);
            }
            out.put_u32_le(regions - first_regions);
            out.put_u32_le(self.trusted_from);
        });
    }

    pub fn examine(copies: [&[u8]; 2]) -> Found {
        let newer = |copy: &[u8]| claimed_version(copy).filter(|&version| version > VERSION);
        let sealed = copies.into_iter().filter(|copy| unseal(copy, &MAGIC).is_some());
        if let Some(version) = sealed.filter_map(newer).max() {
            return Found::Newer { version };
        }
        let valid = copies.into_iter().filter_map(Self::decode).max_by_key(|copy| copy.epoch);
        match (valid, newer(copies[0])) {
            (Some(superblock), _) => Found::Valid(superblock),
            // A later format may checksum differently. Damage would not hit both copies alike.
            (None, Some(version)) if newer(copies[1]) == Some(version) => Found::Newer { version },
            _ if copies.iter().any(|copy| copy.starts_with(&MAGIC)) => Found::Damaged,
            _ => Found::Nothing,
        }
    }

    fn decode(block: &[u8]) -> Option<Self> {
        let mut body = unseal(block, &MAGIC)?.get(..56)?;
        let version = body.get_u32_le();
        let (id, epoch) = (VolumeId(body.get_u128_le()), body.get_u32_le());
        let mut geometry = Geometry {
            volume_bytes: body.get_u64_le(),
            page_bytes: body.get_u32_le(),
            partitions: body.get_u32_le(),
            regions: body.get_u32_le(),
            region_bytes: body.get_u32_le(),
            first_regions: 0,
        };
        geometry.first_regions = geometry.regions.checked_sub(body.get_u32_le())?;
        Some(Self { id, epoch, geometry, trusted_from: body.get_u32_le() })
            .filter(|it| it.version() == version && geometry.is_sound())
    }
}

fn claimed_version(block: &[u8]) -> Option<u32> {
    block.starts_with(&MAGIC).then(|| block.get(BODY_START..)?.try_get_u32_le().ok())?
}
