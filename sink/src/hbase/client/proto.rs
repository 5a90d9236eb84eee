//! The fields that we use of HBase's protocol buffers. Messages with the same fields share a type.
//!
//! A `required` field is sent even when it is zero or empty; any other is then left out.

use prost::Message;

// The connection

#[derive(Clone, Message)]
pub(crate) struct ConnectionHeader {
    #[prost(message, optional, tag = "1")]
    pub(crate) user_info: Option<UserInformation>,
    #[prost(string, tag = "2")]
    pub(crate) service_name: String,
    #[prost(string, tag = "3")]
    pub(crate) cell_block_codec_class: String,
    #[prost(message, optional, tag = "5")]
    pub(crate) version_info: Option<VersionInfo>,
}

#[derive(Clone, Message)]
pub(crate) struct UserInformation {
    #[prost(string, required, tag = "1")]
    pub(crate) effective_user: String,
}

#[derive(Clone, Message)]
pub(crate) struct VersionInfo {
    #[prost(string, required, tag = "1")]
    pub(crate) version: String,
    #[prost(string, required, tag = "2")]
    pub(crate) url: String,
    #[prost(string, required, tag = "3")]
    pub(crate) revision: String,
    #[prost(string, required, tag = "4")]
    pub(crate) user: String,
    #[prost(string, required, tag = "5")]
    pub(crate) date: String,
    #[prost(string, required, tag = "6")]
    pub(crate) src_checksum: String,
    #[prost(uint32, tag = "7")]
    pub(crate) major: u32,
    #[prost(uint32, tag = "8")]
    pub(crate) minor: u32,
}

#[derive(Clone, Message)]
pub(crate) struct RequestHeader {
    #[prost(uint32, required, tag = "1")]
    pub(crate) call_id: u32,
    #[prost(string, tag = "3")]
    pub(crate) method_name: String,
    #[prost(bool, tag = "4")]
    pub(crate) request_param: bool,
    #[prost(message, optional, tag = "5")]
    pub(crate) cell_block_meta: Option<CellBlockMeta>,
    #[prost(uint32, tag = "7")]
    pub(crate) timeout_millis: u32,
}

#[derive(Clone, Message)]
pub(crate) struct ResponseHeader {
    #[prost(uint32, tag = "1")]
    pub(crate) call_id: u32,
    #[prost(message, optional, tag = "2")]
    pub(crate) exception: Option<ExceptionResponse>,
    #[prost(message, optional, tag = "3")]
    pub(crate) cell_block_meta: Option<CellBlockMeta>,
}

#[derive(Clone, Message)]
pub(crate) struct CellBlockMeta {
    #[prost(uint32, tag = "1")]
    pub(crate) length: u32,
}

#[derive(Clone, Message)]
pub(crate) struct ExceptionResponse {
    #[prost(string, tag = "1")]
    pub(crate) class_name: String,
    #[prost(string, tag = "2")]
    pub(crate) stack_trace: String,
    #[prost(bool, tag = "5")]
    pub(crate) do_not_retry: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Empty {}

// The registries

#[derive(Clone, Message)]
pub(crate) struct ServerName {
    #[prost(string, tag = "1")]
    pub(crate) host_name: String,
    #[prost(uint32, tag = "2")]
    pub(crate) port: u32,
}

#[derive(Clone, Message)]
pub(crate) struct AtServer {
    #[prost(message, optional, tag = "1")]
    pub(crate) server: Option<ServerName>,
}

#[derive(Clone, Message)]
pub(crate) struct ClusterId {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
}

#[derive(Clone, Message)]
pub(crate) struct MetaLocations {
    #[prost(message, repeated, tag = "1")]
    pub(crate) locations: Vec<RegionLocation>,
}

#[derive(Clone, Message)]
pub(crate) struct RegionLocation {
    #[prost(message, optional, tag = "1")]
    pub(crate) region: Option<RegionInfo>,
    #[prost(message, optional, tag = "2")]
    pub(crate) server: Option<ServerName>,
}

#[derive(Clone, Message)]
pub(crate) struct RegionInfo {
    #[prost(bool, tag = "5")]
    pub(crate) offline: bool,
    #[prost(bool, tag = "6")]
    pub(crate) split: bool,
    #[prost(bytes, tag = "3")]
    pub(crate) start_key: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub(crate) end_key: Vec<u8>,
    #[prost(int32, tag = "7")]
    pub(crate) replica_id: i32,
}

// Writes

#[derive(Clone, Message)]
pub(crate) struct RegionSpecifier {
    #[prost(int32, required, tag = "1")]
    pub(crate) kind: i32,
    #[prost(bytes, required, tag = "2")]
    pub(crate) name: Vec<u8>,
}

#[derive(Clone, Message)]
pub(crate) struct MultiRequest {
    #[prost(message, repeated, tag = "1")]
    pub(crate) regions: Vec<RegionAction>,
}

#[derive(Clone, Message)]
pub(crate) struct RegionAction {
    #[prost(message, optional, tag = "1")]
    pub(crate) region: Option<RegionSpecifier>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) actions: Vec<Action>,
}

#[derive(Clone, Message)]
pub(crate) struct Action {
    #[prost(uint32, required, tag = "1")]
    pub(crate) index: u32,
    #[prost(message, optional, tag = "2")]
    pub(crate) mutation: Option<Mutation>,
}

#[derive(Clone, Message)]
pub(crate) struct Mutation {
    #[prost(int32, tag = "2")]
    pub(crate) kind: i32,
    #[prost(int32, tag = "6")]
    pub(crate) durability: i32,
    #[prost(int32, tag = "8")]
    pub(crate) cell_count: i32,
}

#[derive(Clone, Message)]
pub(crate) struct MultiResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) regions: Vec<RegionActionResult>,
}

#[derive(Clone, Message)]
pub(crate) struct RegionActionResult {
    #[prost(message, repeated, tag = "1")]
    pub(crate) results: Vec<ResultOrException>,
    #[prost(message, optional, tag = "2")]
    pub(crate) exception: Option<Pair>,
}

#[derive(Clone, Message)]
pub(crate) struct ResultOrException {
    #[prost(uint32, tag = "1")]
    pub(crate) index: u32,
    #[prost(message, optional, tag = "2")]
    pub(crate) result: Option<Empty>,
    #[prost(message, optional, tag = "3")]
    pub(crate) exception: Option<Pair>,
}

// Scans

#[derive(Clone, Message)]
pub(crate) struct ScanRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) region: Option<RegionSpecifier>,
    #[prost(message, optional, tag = "2")]
    pub(crate) scan: Option<Scan>,
    #[prost(uint64, optional, tag = "3")]
    pub(crate) scanner_id: Option<u64>,
    #[prost(uint32, required, tag = "4")]
    pub(crate) number_of_rows: u32,
    #[prost(bool, tag = "5")]
    pub(crate) close_scanner: bool,
    #[prost(uint64, optional, tag = "6")]
    pub(crate) next_call_seq: Option<u64>,
    #[prost(bool, tag = "7")]
    pub(crate) handles_partials: bool,
    #[prost(bool, tag = "8")]
    pub(crate) handles_heartbeats: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Scan {
    #[prost(message, repeated, tag = "1")]
    pub(crate) columns: Vec<Column>,
    #[prost(bytes, tag = "3")]
    pub(crate) start_row: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub(crate) stop_row: Vec<u8>,
    #[prost(bool, required, tag = "8")]
    pub(crate) cache_blocks: bool,
    #[prost(uint64, tag = "10")]
    pub(crate) max_result_size: u64,
}

#[derive(Clone, Message)]
pub(crate) struct Column {
    #[prost(bytes, required, tag = "1")]
    pub(crate) family: Vec<u8>,
}

#[derive(Clone, Message)]
pub(crate) struct ScanResponse {
    #[prost(uint64, optional, tag = "2")]
    pub(crate) scanner_id: Option<u64>,
    #[prost(bool, optional, tag = "3")]
    pub(crate) more_results: Option<bool>,
    #[prost(bool, optional, tag = "8")]
    pub(crate) more_results_in_region: Option<bool>,
}

// Tables

#[derive(Clone, Message)]
pub(crate) struct Pair {
    #[prost(bytes, required, tag = "1")]
    pub(crate) name: Vec<u8>,
    #[prost(bytes, required, tag = "2")]
    pub(crate) value: Vec<u8>,
}

#[derive(Clone, Message)]
pub(crate) struct TableName {
    #[prost(string, required, tag = "1")]
    pub(crate) namespace: String,
    #[prost(string, required, tag = "2")]
    pub(crate) qualifier: String,
}

#[derive(Clone, Message)]
pub(crate) struct TableSchema {
    #[prost(message, optional, tag = "1")]
    pub(crate) name: Option<TableName>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) attributes: Vec<Pair>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) families: Vec<FamilySchema>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) configuration: Vec<Pair>,
}

#[derive(Clone, Message)]
pub(crate) struct FamilySchema {
    #[prost(bytes, required, tag = "1")]
    pub(crate) name: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) attributes: Vec<Pair>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) configuration: Vec<Pair>,
}

#[derive(Clone, Message)]
pub(crate) struct TableState {
    #[prost(int32, tag = "1")]
    pub(crate) state: i32,
}

#[derive(Clone, Message)]
pub(crate) struct Named {
    #[prost(string, required, tag = "1")]
    pub(crate) name: String,
}

#[derive(Clone, Message)]
pub(crate) struct TableNames {
    #[prost(message, repeated, tag = "1")]
    pub(crate) names: Vec<TableName>,
}

#[derive(Clone, Message)]
pub(crate) struct TableSchemas {
    #[prost(message, repeated, tag = "1")]
    pub(crate) schemas: Vec<TableSchema>,
}

#[derive(Clone, Message)]
pub(crate) struct CreateNamespaceRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) namespace: Option<Named>,
}

#[derive(Clone, Message)]
pub(crate) struct CreateTableRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) schema: Option<TableSchema>,
    #[prost(bytes, repeated, tag = "2")]
    pub(crate) split_keys: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub(crate) struct ModifyColumnRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) table: Option<TableName>,
    #[prost(message, optional, tag = "2")]
    pub(crate) family: Option<FamilySchema>,
}

#[derive(Clone, Message)]
pub(crate) struct Procedure {
    #[prost(uint64, required, tag = "1")]
    pub(crate) id: u64,
}

#[derive(Clone, Message)]
pub(crate) struct ProcedureResult {
    #[prost(int32, tag = "1")]
    pub(crate) state: i32,
    #[prost(message, optional, tag = "5")]
    pub(crate) failure: Option<ForeignException>,
}

#[derive(Clone, Message)]
pub(crate) struct ForeignException {
    #[prost(message, optional, tag = "2")]
    pub(crate) generic: Option<GenericException>,
}

#[derive(Clone, Message)]
pub(crate) struct GenericException {
    #[prost(string, tag = "1")]
    pub(crate) class_name: String,
    #[prost(string, tag = "2")]
    pub(crate) message: String,
}

#[derive(Clone, Message)]
pub(crate) struct ClusterStatusRequest {
    #[prost(int32, repeated, packed = "false", tag = "1")]
    pub(crate) options: Vec<i32>,
}

#[derive(Clone, Message)]
pub(crate) struct ClusterStatusResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) status: Option<ClusterStatus>,
}

#[derive(Clone, Message)]
pub(crate) struct ClusterStatus {
    #[prost(message, repeated, tag = "11")]
    pub(crate) servers: Vec<ServerName>,
}
