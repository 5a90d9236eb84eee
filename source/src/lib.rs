//! The databases that rowferry reads. Each implements `model`'s `Source` and `Log`.

mod batch;
mod lock;
mod mysql;
mod net;
mod postgres;
mod tls;
mod wire;

use std::sync::Arc;

use rowferry_config::{Endpoint, Protocol};
use rowferry_model::Result;
use rowferry_model::log::Log;
use rowferry_model::scan::Source;

/// Both halves speak to the same server. `pipeline` names what rowferry keeps there.
pub async fn connect(
    endpoint: &Endpoint,
    pipeline: &str,
    publication: Option<&str>,
) -> Result<(Arc<dyn Source>, Arc<dyn Log>)> {
    if endpoint.protocol == Protocol::Postgres {
        let postgres =
            Arc::new(postgres::Postgres::connect(endpoint, pipeline, publication).await?);
        return Ok((postgres.clone(), postgres));
    }
    let mysql = Arc::new(mysql::Mysql::connect(endpoint).await?);
    Ok((mysql.clone(), mysql))
}
