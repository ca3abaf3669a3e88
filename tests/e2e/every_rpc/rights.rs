//! Who may call each RPC. It is written out here, so that a wrong option in a `.proto` file fails a test.

const ADMIN_ONLY: &str = "add_client add_user assign_client create_project create_token deactivate_user delete_document \
    get_handover import_clients invite_user list_invitations revoke_invitation \
    unlink_identity list_tokens list_users read_client_list revoke_token save_accuracy_report unassign_client \
    update_client update_user";
const PARTNER_ONLY: &str = "export_audit_log follow_audit_log get_accuracy get_activity get_checkpoint \
    get_consistency_proof get_inclusion_proof";
const INTERNAL: &str = "append_events connect_app export_file export_tasks follow_clients follow_roster get_invitation \
    follow_case_moves record_case_documents resolve_identity \
    get_vitals refresh_app resolve_case resolve_client resolve_user sign_in";
const NEEDS_REVIEW_RIGHT: &str = "correct_document invite_user place_document reject_document remove_learned_alias \
    restore_document unlink_identity";
const READS: &str = "analyze_database await_document case_history get_handover list_invitations list_learned_aliases \
    database_schema describe_table download_document draw_page \
    export_audit_log extract_document fetch file_history file_version follow_audit_log get_accuracy get_activity get_case \
    get_checkpoint get_client get_consistency_proof get_inclusion_proof get_project_summary get_search_status get_task \
    git_diff git_log git_status list_cases list_client_profiles list_clients list_documents list_files list_inbox \
    list_open_items list_own_tokens list_people list_projects list_recent_file_uploads list_tables list_tasks list_tokens \
    list_users match_client plan_day query_database read_client_list read_document read_file read_handoff resume_work \
    revenue_by_region run_sql search search_audit_log search_code search_documents search_files search_locations \
    task_history task_overview top_customers weather_forecast whoami";
const CASES_TOOLSET: &str = "case_history create_new_case get_case get_project_summary list_cases list_projects \
    list_recent_file_uploads update_case upload_file_metadata";

pub struct Rights {
    pub allows_assistant: bool,
    pub allows_partner: bool,
    pub allows_admin: bool,
    pub needs_review_right: bool,
    pub is_read: bool,
    pub is_in_cases_toolset: bool,
}

pub fn get_expected_rights(action: &str) -> Rights {
    let is_in = |actions: &str| actions.split_whitespace().any(|candidate| candidate == action);
    let allows_partner = !is_in(INTERNAL) && !is_in(ADMIN_ONLY);
    Rights {
        allows_assistant: allows_partner && !is_in(PARTNER_ONLY),
        allows_partner,
        allows_admin: !is_in(INTERNAL),
        needs_review_right: is_in(NEEDS_REVIEW_RIGHT),
        is_read: is_in(READS),
        is_in_cases_toolset: is_in(CASES_TOOLSET),
    }
}
