//! The handshake: TLS, and then the password in the way that the account's plugin asks for.

use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use rowferry_model::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::conn::{Conn, HEADER_BYTES, chunk_length, framed, parse, serialized, unless_error};
use crate::net::{Access, broken, split};

const MAX_PACKET_BYTES: u32 = 1 << 30;
const UTF8MB4: u8 = 45;
const SCRAMBLE_BYTES: usize = 20;

const CAPABILITIES: Can = Can::CLIENT_PROTOCOL_41
    .union(Can::CLIENT_SECURE_CONNECTION)
    .union(Can::CLIENT_LONG_PASSWORD)
    .union(Can::CLIENT_TRANSACTIONS)
    .union(Can::CLIENT_PLUGIN_AUTH)
    .union(Can::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA);

struct Login<'a> {
    password: &'a str,
    is_encrypted: bool,
    scramble: Vec<u8>,
}

pub(super) async fn log_in(access: &Access, mut tcp: TcpStream) -> Result<Conn> {
    let greeting = read_greeting(&mut tcp).await?;
    unless_error(&greeting)?;
    let greeting: HandshakePacket<'_> = parse(&greeting, ()).map_err(|_| not_mysql())?;
    let is_encrypted = access.tls.agree(greeting.capabilities().contains(Can::CLIENT_SSL))?;
    let mut capabilities = CAPABILITIES & greeting.capabilities();
    let mut conn = if is_encrypted {
        capabilities |= Can::CLIENT_SSL;
        let request = serialized(&SslRequest::new(capabilities, MAX_PACKET_BYTES, UTF8MB4));
        tcp.write_all(&framed(1, &request)).await.map_err(broken)?;
        Conn::new(split(access.tls.upgrade(tcp).await?), 2, greeting.connection_id())
    } else {
        Conn::new(split(tcp), 1, greeting.connection_id())
    };

    let mut login = Login { password: &access.password, is_encrypted, scramble: greeting.nonce() };
    login.scramble.resize(SCRAMBLE_BYTES, 0);
    let plugin = match greeting.auth_plugin() {
        Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
        _ => AuthPlugin::MysqlNativePassword,
    };
    let mut steps = login.start(&plugin)?;
    let response = HandshakeResponse::new(
        login.answer(&mut steps, &login.scramble)?,
        (8, 0, 0),
        Some(access.user.as_bytes()),
        None::<&[u8]>,
        Some(plugin),
        capabilities,
        None,
        MAX_PACKET_BYTES,
    );
    conn.reply(&serialized(&response)).await?;
    loop {
        let packet = conn.packet().await?;
        let answer = match &packet[..] {
            [0, ..] => return Ok(conn),
            [0xfe, ..] => {
                let switch: AuthSwitchRequest<'_> = parse(&packet, ())?;
                login.scramble = switch.plugin_data().to_vec();
                steps = login.start(&switch.auth_plugin())?;
                login.answer(&mut steps, &login.scramble)?
            }
            [1, challenge @ ..] | challenge => login.answer(&mut steps, challenge)?,
        };
        if let Some(answer) = answer {
            conn.reply(&answer).await?;
        }
    }
}

/// Reads no further than the greeting, so that nothing sent before TLS is taken as sent within it.
async fn read_greeting(tcp: &mut TcpStream) -> Result<Vec<u8>> {
    let mut header = [0; HEADER_BYTES];
    tcp.read_exact(&mut header).await.map_err(broken)?;
    if header[3] != 0 {
        return Err(not_mysql());
    }
    let mut greeting = vec![0; chunk_length(&header)];
    tcp.read_exact(&mut greeting).await.map_err(broken)?;
    Ok(greeting)
}

fn not_mysql() -> Error {
    Error::config("what answers at the source's address is not MySQL or MariaDB")
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot log in to the source: {cause}"))
}

impl Login<'_> {
    fn start(&self, plugin: &AuthPlugin<'_>) -> Result<AuthProc> {
        let is_exposed =
            matches!(plugin, AuthPlugin::MysqlClearPassword | AuthPlugin::MysqlOldPassword);
        if is_exposed && !self.is_encrypted {
            return Err(refused("its plugin would expose the password without TLS"));
        }
        AuthProc::init(plugin).map_err(refused)
    }

    fn answer(&self, steps: &mut AuthProc, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(steps.run(self, challenge).map_err(refused)?.data().map(<[u8]>::to_vec))
    }
}

impl Context for &Login<'_> {
    fn pass(&self) -> &[u8] {
        self.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.scramble
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}
