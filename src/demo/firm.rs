//! Ashgrove & Pell, a firm that does not exist. Every name and number here is made up.

use chancery_proto::{
    directory::Role,
    tasks::{Priority, Status},
};

pub const ADMIN: &str = "admin@demo.example";
pub const PARTNER: &str = "partner@demo.example";
pub const ASSISTANT: &str = "assistant@demo.example";

pub const PEOPLE: [(&str, &str, Role); 3] = [
    (ADMIN, "Ada Okafor", Role::Admin),
    (PARTNER, "Priya Pell", Role::Partner),
    (ASSISTANT, "Sam Ashgrove", Role::Assistant),
];

/// Name, tax id, address, and whether the assistant is on the team.
pub const CLIENTS: [(&str, &str, &str, bool); 12] = [
    ("Harbor Lane Bakery LLC", "00-1000001", "12 Harbor Lane, Port Avery", true),
    ("Harbor Lane Builders LLC", "00-1000002", "48 Harbor Lane, Port Avery", true),
    ("Juniper Dental Group", "00-1000003", "7 Juniper Court, Eastmere", true),
    ("Okonkwo Logistics Ltd", "00-1000004", "300 Depot Road, Eastmere", true),
    ("Müller & Söhne Feinmechanik GmbH", "DE000000005", "Werkstraße 9, Altfurt", true),
    ("Elena Vasquez", "000-00-0006", "21 Orchard Row, Port Avery", true),
    ("Tidewater Marine Insurance", "00-1000007", "1 Quay Street, Port Avery", true),
    ("Fernbrook Veterinary Clinic", "00-1000008", "56 Mill Way, Fernbrook", true),
    ("Castellan Family Trust", "00-1000009", "2 Highgate, Eastmere", false),
    ("Northgate Capital Partners", "00-1000010", "90 Exchange Square, Eastmere", false),
    ("Brightwell Pharmaceuticals Inc", "00-1000011", "14 Science Park, Fernbrook", false),
    ("Tomas Lindqvist", "000-00-0012", "8 Birch Close, Fernbrook", false),
];

pub struct Project {
    pub name: &'static str,
    /// Empty for the firm's own.
    pub client: &'static str,
    pub description: &'static str,
    pub cases: &'static [Case],
}

pub struct Case {
    pub title: &'static str,
    pub description: &'static str,
    pub closed: bool,
    pub files: &'static [(&'static str, i64)],
    pub tasks: &'static [Task],
}

/// Title, assignee, priority, status, and days from today until it is due.
pub type Task = (&'static str, &'static str, Priority, Status, Option<i64>);

pub const PROJECTS: [Project; 6] = [
    Project {
        name: "Bakery year-end accounts",
        client: "Harbor Lane Bakery LLC",
        description: "Annual accounts and the tax return.",
        cases: &[
            Case {
                title: "Reconcile the fourth quarter",
                description: "Card takings and bank deposits differ by 1,240.00 in November.",
                closed: false,
                files: &[("bank-statement-november.pdf", 184_320), ("till-export-q4.csv", 52_114)],
                tasks: &[
                    (
                        "Ask for the December bank statement",
                        ASSISTANT,
                        Priority::High,
                        Status::Todo,
                        Some(-2),
                    ),
                    (
                        "Match card takings to deposits",
                        ASSISTANT,
                        Priority::Medium,
                        Status::InProgress,
                        Some(3),
                    ),
                    (
                        "Review the draft accounts",
                        PARTNER,
                        Priority::Medium,
                        Status::Todo,
                        Some(14),
                    ),
                ],
            },
            Case {
                title: "New oven: lease or purchase",
                description: "Advised purchase, with first-year allowances.",
                closed: true,
                files: &[("oven-quote.pdf", 96_400)],
                tasks: &[(
                    "Compare the lease with a purchase",
                    ASSISTANT,
                    Priority::Low,
                    Status::Done,
                    Some(-20),
                )],
            },
        ],
    },
    Project {
        name: "Payroll",
        client: "Juniper Dental Group",
        description: "Monthly payroll for three surgeries.",
        cases: &[Case {
            title: "Correct the hygienists' overtime",
            description: "Saturday shifts were paid at the weekday rate for two months.",
            closed: false,
            files: &[("timesheets.xlsx", 48_902)],
            tasks: &[
                ("Recalculate Saturday shifts", ASSISTANT, Priority::High, Status::Todo, Some(0)),
                ("Draft the letter to staff", "", Priority::Low, Status::Todo, Some(7)),
            ],
        }],
    },
    Project {
        name: "Cargo claims",
        client: "Tidewater Marine Insurance",
        description: "Claims handling under the yearly retainer.",
        cases: &[Case {
            title: "Water damage to container 4471",
            description: "The carrier disputes when the seal was broken.",
            closed: false,
            files: &[("survey-report.pdf", 2_411_008), ("bill-of-lading.pdf", 77_312)],
            tasks: &[(
                "Request the terminal's gate log",
                ASSISTANT,
                Priority::Medium,
                Status::Todo,
                Some(5),
            )],
        }],
    },
    Project {
        name: "Trust restructuring",
        client: "Castellan Family Trust",
        description: "A change of trustees. Partners only.",
        cases: &[Case {
            title: "Deed of retirement and appointment",
            description: "Two trustees retire and a corporate trustee is appointed.",
            closed: false,
            files: &[("draft-deed.docx", 63_488)],
            tasks: &[(
                "Send the deed for signature",
                PARTNER,
                Priority::High,
                Status::Todo,
                Some(1),
            )],
        }],
    },
    Project {
        name: "Acquisition due diligence",
        client: "Northgate Capital Partners",
        description: "Financial review of a target company.",
        cases: &[Case {
            title: "Quality of earnings",
            description: "Three years of adjusted results.",
            closed: false,
            files: &[],
            tasks: &[(
                "List the one-off adjustments",
                PARTNER,
                Priority::High,
                Status::InProgress,
                Some(-1),
            )],
        }],
    },
    Project {
        name: "Office administration",
        client: "",
        description: "The firm's own housekeeping.",
        cases: &[Case {
            title: "Renew the professional indemnity cover",
            description: "The policy ends next quarter.",
            closed: false,
            files: &[],
            tasks: &[("Collect three quotes", ASSISTANT, Priority::Low, Status::Todo, None)],
        }],
    },
];

/// An entry for each note in the shared workspace.
pub const HANDOFF: [(&str, &str); 4] = [
    (
        "PROJECT_STATE",
        "Goal: one year-end checklist that the whole office uses. It is planned and not yet written.",
    ),
    (
        "PLAN_LOG",
        "1. Agree what every client must send.\n2. Write it down in checklists/year-end.md.\n3. Commit it.",
    ),
    (
        "CHECKPOINTS",
        "Done: step 1. Every client sends bank statements, unpaid invoices and a payroll summary.\nPending: steps 2 and 3.",
    ),
    ("DECISIONS", "One checklist for all clients, because separate ones drifted apart."),
];
