-- Forwards each radiograph to screening, which refuses whatever is no frontal chest film.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if tags['Modality'] == 'CR' or tags['Modality'] == 'DX' then
    SendToModality(instanceId, 'screening')
  end
end
