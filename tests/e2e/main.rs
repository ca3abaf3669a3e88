//! Stories against the real binary. By default each firm is one process on SQLite; with
//! `CHANCERY_TEST_SHAPE=team` it is a process for each service, on Postgres and NATS.

#![allow(clippy::unwrap_used)]

mod access;
mod audit;
mod audit_clients;
mod audit_limits;
mod backup;
mod call_stack;
mod cases;
mod catalog;
mod commands;
mod crashes;
mod directory;
mod documents;
mod every_rpc;
mod folder;
mod layout;
mod network;
mod proof;
mod protocol;
mod reader;
mod reference;
mod search;
mod sql;
mod storage;
mod support;
mod task_totals;
mod tasks;
mod upgrade;
mod weather;
mod workspace;
