use std::io::{Read, Seek, SeekFrom};

use chancery_proto::workspace::{workspace_service_server::WorkspaceService, *};
use chancery_runtime::{Call, Reply, paging::Page};
use jiff::Timestamp;
use tonic::Request;

use crate::{
    change::{self, Evidence, Target},
    edit,
    git::Git,
    handoff::{self, NOTES, Note},
    past,
    path::RelativePath,
    read,
    roots::Root,
    sandbox::{LastLink, Place},
    search, store,
    workspaces::Workspaces,
};

const EXPORTED_BYTES: u64 = 1 << 20;

#[tonic::async_trait]
impl WorkspaceService for Workspaces {
    async fn list_files(&self, request: Request<ListFilesRequest>) -> Reply<ListFilesResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let entries = self
            .look_at(&call, &request.workspace, &request.path, move |place| {
                read::list(&place, page.window())
            })
            .await?;
        let (entries, next_page_token) = page.cut_window(entries);
        Ok(ListFilesResponse { entries, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn read_file(&self, request: Request<ReadFileRequest>) -> Reply<ReadFileResponse> {
        let (call, request) = Call::of(request)?;
        let wanted = request.clone();
        Ok(self
            .look_at(&call, &request.workspace, &request.filename, move |place| {
                read::window(&place, &wanted)
            })
            .await?
            .into())
    }

    async fn file_version(
        &self,
        request: Request<FileVersionRequest>,
    ) -> Reply<FileVersionResponse> {
        let (call, request) = Call::of(request)?;
        let summarise =
            |place: Place| read::summarise(&place.open_file()?).map_err(|error| place.fault(error));
        let summary = self.look_at(&call, &request.workspace, &request.filename, summarise).await?;
        Ok(FileVersionResponse { version: summary.version, size: summary.size as i64 }.into())
    }

    async fn write_file(&self, request: Request<WriteFileRequest>) -> Reply<WriteFileResponse> {
        let (call, request) = Call::of(request)?;
        let path = RelativePath::of_file(&request.filename)?;
        self.change(call, request.workspace, move |_, sandbox| {
            let target = Target::file(sandbox, &path, &request.if_version)?;
            let (filename, previous_version) = (target.path().to_string(), target.version.clone());
            let (change, version) = target.replace(request.content.unwrap_or_default().into())?;
            Ok((change, WriteFileResponse { filename, version, previous_version }))
        })
        .await
    }

    async fn str_replace(&self, request: Request<StrReplaceRequest>) -> Reply<StrReplaceResponse> {
        let (call, request) = Call::of(request)?;
        let (path, new) =
            (RelativePath::of_file(&request.filename)?, request.new_str.unwrap_or_default());
        self.change(call, request.workspace, move |_, sandbox| {
            let target = Target::file(sandbox, &path, &request.if_version)?;
            let edited = edit::apply(&path, target.existing()?, &request.old_str, &new)?;
            let filename = target.path().to_string();
            let (change, version) = target.replace(edited)?;
            Ok((change, StrReplaceResponse { filename, version }))
        })
        .await
    }

    async fn delete_file(&self, request: Request<DeleteFileRequest>) -> Reply<DeleteFileResponse> {
        let (call, request) = Call::of(request)?;
        let path = RelativePath::of_file(&request.filename)?;
        self.change(call, request.workspace, move |_, sandbox| {
            let (change, previous_version) = change::delete(sandbox, &path, &request.if_version)?;
            Ok((change, DeleteFileResponse { filename: path.to_string(), previous_version }))
        })
        .await
    }

    async fn move_file(&self, request: Request<MoveFileRequest>) -> Reply<MoveFileResponse> {
        let (call, request) = Call::of(request)?;
        let (from, to) = RelativePath::of_move(&request.filename, &request.to)?;
        self.change(call, request.workspace, move |_, sandbox| {
            change::rename(sandbox, &from, &to)
                .map(|(change, filename)| (change, MoveFileResponse { filename }))
        })
        .await
    }

    async fn search_files(
        &self,
        request: Request<SearchFilesRequest>,
    ) -> Reply<SearchFilesResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let paths = self
            .look(&call, &request.workspace, move |root, cancelled| {
                Ok(search::names(&root.open()?.top, &request.query, cancelled))
            })
            .await?;
        let (paths, next_page_token) = page.cut_whole(paths.into_iter());
        Ok(SearchFilesResponse { paths, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn search_code(&self, request: Request<SearchCodeRequest>) -> Reply<SearchCodeResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let (workspace, (skipped, wanted)) = (request.workspace.clone(), page.window());
        let search = move |root: &Root, cancelled: &_| {
            search::text(&root.open()?.top, &request, skipped + wanted, cancelled)
        };
        let (matches, unreadable) = self.look(&call, &workspace, search).await?;
        let (matches, next_page_token) = page.cut_whole(matches.into_iter());
        Ok(SearchCodeResponse {
            matches,
            unreadable,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn git_init(&self, request: Request<GitInitRequest>) -> Reply<GitInitResponse> {
        let (call, request) = Call::of(request)?;
        self.change(call, request.workspace, |root, _| {
            let (created, root) = (Git::open_if_any(root)?.is_none(), root.clone());
            let make = Box::new(move || if created { Git::init(&root) } else { Ok(()) });
            Ok((
                change::Change { evidence: Evidence::Repository, kept: None, make },
                GitInitResponse { created },
            ))
        })
        .await
    }

    async fn git_status(&self, request: Request<GitStatusRequest>) -> Reply<GitStatusResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let status =
            |root: &Root, _: &_| Git::open(root).and_then(|git| Ok((git.branch(), git.changes()?)));
        let (branch, changes) = self.look(&call, &request.workspace, status).await?;
        let (clean, (files, next_page_token)) =
            (changes.is_empty(), page.cut_whole(changes.into_iter()));
        Ok(GitStatusResponse {
            branch,
            clean,
            files,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn git_commit(&self, request: Request<GitCommitRequest>) -> Reply<GitCommitResponse> {
        let (call, request) = Call::of(request)?;
        let caller = call.caller().clone();
        self.change(call, request.workspace, move |root, _| {
            Git::open(root)?.plan_commit(root, &caller, &request.message)
        })
        .await
    }

    async fn git_log(&self, request: Request<GitLogRequest>) -> Reply<GitLogResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.count(), &request.page_token)?;
        let commits = self
            .look(&call, &request.workspace, move |root, _| Git::open(root)?.log(page.window()))
            .await?;
        let (commits, next_page_token) = page.cut_window(commits);
        Ok(GitLogResponse { commits, truncated: next_page_token.is_some(), next_page_token }.into())
    }

    async fn git_diff(&self, request: Request<GitDiffRequest>) -> Reply<GitDiffResponse> {
        let (call, request) = Call::of(request)?;
        let (path, workspace) =
            (RelativePath::parse(&request.filename)?, request.workspace.clone());
        let diff = move |root: &Root, _: &_| {
            Git::open(root)?.diff(&root.open()?.find(&path, LastLink::Follow)?.path, &request)
        };
        Ok(self.look(&call, &workspace, diff).await?.into())
    }

    async fn file_history(
        &self,
        request: Request<FileHistoryRequest>,
    ) -> Reply<FileHistoryResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let (root, path) = self.past_of(&call, &request.workspace, &request.filename).await?;
        let (skipped, wanted) = page.window();
        let versions = past::versions(&self.store, root, path, skipped + wanted).await?;
        let (versions, next_page_token) = page.cut_whole(versions.into_iter());
        Ok(FileHistoryResponse { versions, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn restore_file(
        &self,
        request: Request<RestoreFileRequest>,
    ) -> Reply<RestoreFileResponse> {
        let (call, request) = Call::of(request)?;
        let (root, path) = self.past_of(&call, &request.workspace, &request.filename).await?;
        let wanted = request.version.trim().to_lowercase();
        let kept = store::content(&self.store, &root, &path, &wanted).await?;
        self.change(call, request.workspace, move |root, sandbox| {
            let target = Target::file(sandbox, &path, &request.if_version)?;
            let (content, mode) = match kept {
                Some(kept) => kept,
                None => past::current_or_committed(root, &path, &target, &wanted)?,
            };
            let previous_version = target.version.clone();
            let (change, version) = target.with_mode(mode).replace(content)?;
            Ok((
                change,
                RestoreFileResponse { filename: path.to_string(), version, previous_version },
            ))
        })
        .await
    }

    async fn read_handoff(
        &self,
        request: Request<ReadHandoffRequest>,
    ) -> Reply<ReadHandoffResponse> {
        let (call, request) = Call::of(request)?;
        let (note, whole) = self
            .notes(&call, &request.workspace, vec![Note::named(&request.doc_name)?])
            .await?
            .remove(0);
        let (content, truncated) = handoff::end_of(&whole, read::USUAL_WINDOW);
        Ok(ReadHandoffResponse {
            filename: note.filename(),
            content,
            version: read::version_of(&whole),
            truncated,
        }
        .into())
    }

    async fn append_handoff(
        &self,
        request: Request<AppendHandoffRequest>,
    ) -> Reply<AppendHandoffResponse> {
        let (call, request) = Call::of(request)?;
        let (note, caller, time_zone) =
            (Note::named(&request.doc_name)?, call.caller().clone(), self.node.time_zone.clone());
        self.notes(&call, &request.workspace, Vec::new()).await?;
        self.change(call, request.workspace, move |_, sandbox| {
            let target = Target::note(sandbox, note)?;
            change::ensure_version(target.path(), target.version.as_deref(), &request.if_version)?;
            let content = handoff::signed_entry(
                &request.entry,
                &Timestamp::now().to_zoned_datetime(time_zone),
                &caller.person.user.name,
                caller.email(),
            );
            let extended = handoff::appended(
                target.content.as_deref().unwrap_or(note.beginning().as_bytes()),
                &content,
            );
            let (change, version) = target.replace(extended)?;
            // The note still holds all that it held.
            Ok((
                change::Change { kept: None, ..change },
                AppendHandoffResponse { filename: note.filename(), content, version },
            ))
        })
        .await
    }

    async fn resume_work(&self, request: Request<ResumeWorkRequest>) -> Reply<ResumeWorkResponse> {
        let (call, request) = Call::of(request)?;
        let notes = self.notes(&call, &request.workspace, NOTES.into()).await?;
        let workspace = Some(request.workspace)
            .filter(|it| !it.trim().is_empty())
            .unwrap_or_else(|| self.config.names().remove(0));
        Ok(ResumeWorkResponse { text: handoff::prompt(&workspace, &notes) }.into())
    }

    async fn export_file(&self, request: Request<ExportFileRequest>) -> Reply<ExportFileResponse> {
        let (call, request) = Call::of(request)?;
        let export = move |place: Place| {
            let (mut file, mut data) = (place.open_file()?, Vec::new());
            let mut read = || {
                file.seek(SeekFrom::Start(request.offset as u64))?;
                (&file).take(EXPORTED_BYTES).read_to_end(&mut data)?;
                file.metadata()
                    .and_then(|about| Ok((about.len() as i64, Some(about.modified()?.into()))))
            };
            let (size, modified_at) = read().map_err(|error| place.fault(error))?;
            Ok(ExportFileResponse { data, size, modified_at })
        };
        Ok(self.look_at(&call, &request.workspace, &request.filename, export).await?.into())
    }
}
