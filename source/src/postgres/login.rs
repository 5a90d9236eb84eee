//! The start of a connection: TLS, and then the password in the way that the server asks for.

use bytes::{Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;
use rowferry_model::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::conn::{Conn, receive, tag};
use crate::net::{Access, broken, split, unexpected_answer};
use crate::tls::server_end_point;
use crate::wire::Input;

const ACCEPTED: u64 = 0;
const CLEAR_TEXT: u64 = 3;
const MD5: u64 = 5;
const SASL: u64 = 10;
const SASL_CONTINUE: u64 = 11;
const SASL_FINAL: u64 = 12;

pub(super) async fn log_in(
    access: &Access,
    mut tcp: TcpStream,
    parameters: &[(&str, &str)],
) -> Result<Conn> {
    let mut end_point = None;
    let (inbox, outbox) =
        if access.tls.is_wanted() && access.tls.agree(offers_tls(&mut tcp).await?)? {
            let stream = access.tls.upgrade(tcp).await?;
            end_point = server_end_point(&stream).filter(|_| access.tls.requires_channel_binding);
            split(stream)
        } else {
            split(tcp)
        };
    let mut conn = Conn { inbox, outbox };
    conn.send(|out| frontend::startup_message(parameters.iter().copied(), out)).await?;

    let (method, details) = request(&mut conn).await?;
    let offers_binding =
        details.split(|&byte| byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
    if access.tls.requires_channel_binding
        && !(method == SASL && offers_binding && end_point.is_some())
    {
        return Err(refused("the URL requires channel binding, but the login would have none"));
    }
    let password = access.password.as_bytes();
    match method {
        ACCEPTED => {}
        CLEAR_TEXT => conn.send(|out| frontend::password_message(password, out)).await?,
        MD5 => {
            let salt = details[..].try_into().map_err(|_| unexpected_answer())?;
            let hash = md5_hash(access.user.as_bytes(), password, salt);
            conn.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
        }
        SASL => scram(&mut conn, password, end_point).await?,
        _ => return Err(refused("it asks for something other than a password or a certificate")),
    }
    if method != ACCEPTED {
        expect(&mut conn, ACCEPTED).await?;
    }
    conn.next(tag::READY).await.map(|_| conn)
}

/// Reads no further than the answer, so that nothing sent before TLS is taken as sent within it.
async fn offers_tls(tcp: &mut TcpStream) -> Result<bool> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    tcp.write_all(&request).await.map_err(broken)?;
    match tcp.read_u8().await.map_err(broken)? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        tag::ERROR => Err(Error::retry("the source cannot take a connection now")),
        _ => Err(Error::config("what answers at the source's address is not PostgreSQL")),
    }
}

async fn scram(conn: &mut Conn, password: &[u8], end_point: Option<Vec<u8>>) -> Result<()> {
    let (mechanism, binding) = match end_point {
        Some(hash) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let mut scram = ScramSha256::new(password, binding);
    conn.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
    scram.update(&expect(conn, SASL_CONTINUE).await?).map_err(refused)?;
    conn.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    scram.finish(&expect(conn, SASL_FINAL).await?).map_err(refused)
}

async fn request(conn: &mut Conn) -> Result<(u64, Bytes)> {
    match receive(&mut conn.inbox).await? {
        (tag::AUTHENTICATION, body) => Ok((Input(&body).big_endian(4)?, body.slice(4..))),
        _ => Err(unexpected_answer()),
    }
}

async fn expect(conn: &mut Conn, step: u64) -> Result<Bytes> {
    let (found, details) = request(conn).await?;
    if found == step { Ok(details) } else { Err(unexpected_answer()) }
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot log in to the source: {cause}"))
}
