use daybook_model::{DateOrder, DecimalMark, Mapping};

/// How a file's columns become events.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Flags {
    /// The column that names each row's tenant
    #[arg(long, value_name = "COLUMN")]
    tenant_column: Option<String>,
    /// Every row's type, or with --type-column that of rows without one [default: event]
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// The column that holds each row's type
    #[arg(long, value_name = "COLUMN")]
    type_column: Option<String>,
    /// The supplier of these events; each feed has ids of its own
    #[arg(long)]
    feed: Option<String>,
    /// A column that identifies a row; repeatable. Without one, a row's values identify it
    #[arg(long, value_name = "COLUMN")]
    id_column: Vec<String>,
    /// The column that holds the time; twice for a date and a time of day
    #[arg(long, value_name = "COLUMN")]
    time_column: Vec<String>,
    /// The currency of rows that name none, as an ISO code
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// The column that holds each row's currency
    #[arg(long, value_name = "COLUMN")]
    currency_column: Option<String>,
    /// The zone of times that name none [default: the tenant's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The column that holds each row's zone
    #[arg(long, value_name = "COLUMN")]
    timezone_column: Option<String>,
    /// How to read 03/04/2026, where the file cannot settle it
    #[arg(long, value_name = "dmy|mdy|ymd")]
    date_order: Option<DateOrder>,
    /// How to read 2,691, where the file cannot settle it
    #[arg(long, value_name = ".|,")]
    decimal_mark: Option<DecimalMark>,
    /// Such as gbk, shift_jis or windows-1252 [default: UTF-8, or as the file is marked]
    #[arg(long)]
    encoding: Option<String>,
    /// The workbook's sheet to read
    #[arg(long)]
    sheet: Option<String>,
}

impl From<Flags> for Mapping {
    fn from(flags: Flags) -> Self {
        Self {
            tenant_column: flags.tenant_column,
            event_type: flags.event_type,
            type_column: flags.type_column,
            feed: flags.feed,
            id_column: flags.id_column,
            time_column: flags.time_column,
            currency: flags.currency,
            currency_column: flags.currency_column,
            timezone: flags.timezone,
            timezone_column: flags.timezone_column,
            date_order: flags.date_order,
            decimal_mark: flags.decimal_mark,
            encoding: flags.encoding,
            sheet: flags.sheet,
            ..Self::default()
        }
    }
}
