//! The stored tree, and its signed head.

use std::{collections::HashMap, ops::Range};

use chancery_runtime::{
    Error, Result,
    store::{Db, Row, Transaction, sql},
};
use uuid::Uuid;

use crate::{
    checkpoint::{Checkpoint, Signer},
    merkle::{self, Hash},
};

/// Part of the stored format: a tile spans so many levels of the tree.
const HEIGHT: u32 = 8;
const WIDTH: usize = 1 << HEIGHT;
const ROWS_AT_ONCE: i64 = 10_000;

/// Reads each tile once.
pub struct Tiles<'a> {
    db: &'a Db,
    known: HashMap<(u32, u64), Vec<Hash>>,
}

pub fn tampered(what: &str) -> Error {
    let message = format!(
        "The audit log has been tampered with: {what}. New events wait in their outboxes. Run `chancery audit verify`, and restore a backup."
    );
    Error::precondition("LOG_TAMPERED", message)
}

impl<'a> Tiles<'a> {
    pub fn of(db: &'a Db) -> Self {
        Self { db, known: HashMap::new() }
    }

    async fn tile(&mut self, level: u32, position: u64) -> Result<&mut Vec<Hash>> {
        if !self.known.contains_key(&(level, position)) {
            let query = sql("SELECT hashes FROM tiles WHERE level = ? AND position = ?")
                .bind(i64::from(level))
                .bind(position as i64);
            let stored = self.db.lookup(query, Row::take::<Vec<u8>>).await?.unwrap_or_default();
            self.known.insert((level, position), stored.as_chunks().0.to_vec());
        }
        Ok(self.known.entry((level, position)).or_default())
    }

    pub async fn leaf(&mut self, index: u64) -> Result<Option<Hash>> {
        Ok(self.tile(0, index >> HEIGHT).await?.get(index as usize % WIDTH).copied())
    }

    pub async fn subtree(&mut self, leaves: Range<u64>) -> Result<Hash> {
        let mut parts = Vec::new();
        for full in merkle::full_subtrees(leaves) {
            let level = (full.end - full.start).ilog2() / HEIGHT;
            let (first, count) =
                (full.start >> (level * HEIGHT), (full.end - full.start) >> (level * HEIGHT));
            let hashes = self
                .tile(level, first >> HEIGHT)
                .await?
                .get(first as usize % WIDTH..)
                .and_then(|it| it.get(..count as usize));
            parts.push(merkle::root_of(
                hashes.ok_or_else(|| tampered("part of its tree is missing"))?,
            ));
        }
        Ok(merkle::join(&parts))
    }

    /// Gives the tiles that changed.
    async fn extend(&mut self, size: u64, leaves: Vec<Hash>) -> Result<Vec<(u32, u64)>> {
        let mut changed = Vec::new();
        for (mut index, mut hash) in (size..).zip(leaves) {
            for level in 0.. {
                let (place, tile) =
                    ((level, index >> HEIGHT), self.tile(level, index >> HEIGHT).await?);
                tile.truncate(index as usize % WIDTH);
                tile.push(hash);
                changed.extend((changed.last() != Some(&place)).then_some(place));
                if tile.len() < WIDTH {
                    break;
                }
                (index, hash) = (index >> HEIGHT, merkle::root_of(tile));
            }
        }
        changed.sort_unstable();
        changed.dedup();
        Ok(changed)
    }
}

/// Oldest first. The last is the current one.
pub async fn notes(db: &Db) -> Result<Vec<String>> {
    db.rows(sql("SELECT note FROM checkpoints ORDER BY id"), Row::take).await
}

pub async fn head(db: &Db) -> Result<Option<(String, Checkpoint)>> {
    let note = db
        .lookup(sql("SELECT note FROM checkpoints ORDER BY id DESC LIMIT 1"), Row::take::<String>)
        .await?;
    note.map(|note| {
        Checkpoint::open(&note)
            .map(|it| (note, it))
            .map_err(|_| tampered("its checkpoint is not signed"))
    })
    .transpose()
}

async fn begin_origin(
    transaction: &Transaction,
    signer: &Signer,
    story: &str,
    (size, root): (u64, Hash),
) -> Result<()> {
    let origin = format!("chancery/{}{story}", &Uuid::now_v7().simple().to_string()[20..]);
    transaction
        .execute(
            sql("INSERT INTO checkpoints (note) VALUES (?)").bind(signer.sign(&origin, size, root)),
        )
        .await
}

/// A copy of a log would fork from the original, so it goes on under an origin of its own, which names where it parted.
pub async fn part_from_head(transaction: &Transaction, signer: &Signer, why: &str) -> Result<()> {
    let Some((_, Checkpoint { size, root, .. })) = head(transaction).await? else { return Ok(()) };
    let root_in_hex: String = root.iter().map(|byte| format!("{byte:02x}")).collect();
    begin_origin(transaction, signer, &format!("/{why}/{size}/{root_in_hex}"), (size, root)).await
}

/// Gives a new log its origin, and takes in the events of a store from before there was a tree.
pub async fn prepare(transaction: &Transaction, signer: &Signer) -> Result<()> {
    match head(transaction).await? {
        Some((_, head)) if head.public_key == signer.public_key() => return Ok(()),
        Some(_) => return part_from_head(transaction, signer, "new-key-at").await,
        None => begin_origin(transaction, signer, "", (0, merkle::join(&[]))).await?,
    }
    let mut size = 0;
    loop {
        let query = sql("SELECT entry FROM events WHERE seq > ? ORDER BY seq LIMIT ?")
            .bind(size)
            .bind(ROWS_AT_ONCE);
        let leaves =
            transaction.rows(query, |row| Ok(merkle::leaf(&row.take::<Vec<u8>>()?))).await?;
        if leaves.is_empty() {
            return Ok(());
        }
        size += leaves.len() as i64;
        grow(transaction, signer, size as u64 - leaves.len() as u64, leaves).await?;
    }
}

/// Adds the leaves that follow the first `size`. It signs only on top of what it signed before, so
/// that a change made in the database never gains a signature.
pub async fn grow(
    transaction: &Transaction,
    signer: &Signer,
    size: u64,
    leaves: Vec<Hash>,
) -> Result<()> {
    let (mut tiles, new_size) = (Tiles::of(transaction), size + leaves.len() as u64);
    let (_, head) = head(transaction).await?.ok_or_else(|| tampered("its checkpoint is gone"))?;
    if head.size != size {
        return Err(tampered(&format!(
            "it ends at event {size}, and its checkpoint at {}",
            head.size
        )));
    } else if head.public_key != signer.public_key() || head.root != tiles.subtree(0..size).await? {
        return Err(tampered("its tree is not the one that was signed"));
    }
    for (level, position) in tiles.extend(size, leaves).await? {
        let keep = sql(
            "INSERT INTO tiles VALUES (?, ?, ?) ON CONFLICT (level, position) DO UPDATE SET hashes = excluded.hashes",
        );
        transaction
            .execute(
                keep.bind(i64::from(level))
                    .bind(position as i64)
                    .bind(tiles.tile(level, position).await?.concat()),
            )
            .await?;
    }
    let note = signer.sign(&head.origin, new_size, tiles.subtree(0..new_size).await?);
    transaction
        .execute(
            sql("UPDATE checkpoints SET note = ? WHERE id = (SELECT max(id) FROM checkpoints)")
                .bind(note),
        )
        .await
}
